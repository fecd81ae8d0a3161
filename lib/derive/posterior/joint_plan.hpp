#pragma once

#include "analysis/elimination.hpp"
#include "derive/posterior/separate.hpp"

// The fast path for coupled units.
namespace harmonium::detail {

/// A row of float64 numbers on the CPU, of which few differ, as a constant.
Expr pattern_of(Program& program, const Tensor& values);

/// A function T of a group's units. It counts only in one state of the group, and is 0 in the others.
struct JointStatistic {
  enum class Kind : uint8_t {
    state,        // T = 1
    independent,  // statistic `second` of each unit of block `first`
    gaussian,  // the product of the Gaussian units in these two places, where the one past the last holds 1
  };
  Kind kind = Kind::state;
  int64_t first = 0;
  int64_t second = 0;
};

/// In the order of their kinds. `targets` has one for each hidden block.
std::vector<JointStatistic> joint_statistics(const Elimination& order,
                                             const std::vector<WantedBlock>& targets);

/// E = rest − Σ natural·T again, with the states of the groups in the place of blocks, and their
/// `joint_statistics`. Throws an Obstacle if the program has no such form.
Separation plan_joint(Program& program, const Expr& energy, const Elimination& order,
                      const std::vector<WantedBlock>& targets);

/// One statistic of one unit in each group, in one state.
struct JointSlot {
  Expr natural;  ///< Its coefficient, for each group. Zero for a group that lacks the unit.
  int64_t state;
  JointStatistic statistic;
  std::shared_ptr<const Selection> units{};  ///< Slots of the same units share the object.
  int64_t column = 0;                        ///< Within a one-hot unit.
};

/// Those whose coefficients depend on v. Throws an Obstacle if their pairs would be too many.
std::vector<JointSlot> moving_slots(Program& program, const Separation& joint, const Elimination& order,
                                    const std::vector<JointStatistic>& statistics);

}  // namespace harmonium::detail
