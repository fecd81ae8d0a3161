#pragma once

#include "structure/elimination.hpp"
#include "structure/program/separate.hpp"

// The fast path for coupled units.
namespace harmonium::detail {

/// An independent block and the number of its statistic; or nothing, for whether a group is in a state.
using JointStatistic = std::optional<std::pair<size_t, int64_t>>;

/// Nothing, and then those of each independent block. `targets` has one for each hidden block.
std::vector<JointStatistic> joint_statistics(const Elimination& order, const std::vector<Target>& targets);

/// E = rest − Σ natural·T again, with the states of the groups in the place of blocks, and their
/// `joint_statistics`. Throws an Obstacle if the program has no such form.
Separation plan_joint(Program& program, const Expr& energy, const Elimination& order,
                      const std::vector<Target>& targets);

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
