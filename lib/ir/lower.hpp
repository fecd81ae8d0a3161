#pragma once

#include "capture/provenance.hpp"
#include "ir/parameters.hpp"
#include "ir/placement.hpp"

namespace harmonium::detail {

/// The recorded result as an expression of width 1 in `inputs`. Throws an Obstacle if there is no such form.
Expr lower(Program& program, const Record& record, const std::vector<Expr>& inputs);

/// What a rule is given, to turn one recorded operation on rows into nodes.
class Lowering {
 public:
  /// If `thorough`, a constant whose shape has the number of rows is taken to be repeated for each row, and
  /// operations that no rule takes are joined into detours.
  Lowering(Program& target, const Record& source, const std::vector<Expr>& inputs, bool thorough);
  Expr run();

  const Record::Operation& operation() const { return *operation_; }
  const Record::Value& output(size_t k = 0) const { return record.values[operation_->outputs[k]]; }
  /// The operation, or its twin if it works in place.
  c10::OperatorHandle handle() const;
  Placed value(size_t id);
  /// A tensor or a number.
  Placed argument(size_t position);
  /// Its real part for 0, and its imaginary part for 1.
  Placed argument(size_t position, int part);
  /// Runs a rule with each value standing for that part of it.
  std::vector<Placed> on_part(int part, const std::function<std::vector<Placed>(Lowering&)>& rule);
  /// `combine` of the first `count` arguments, broadcast against each other.
  Placed combined(size_t count, const Placement::Combine& combine);
  /// An index's contents on the CPU; undefined if they can change.
  Tensor index(size_t id) const { return provenance_.contents(id, Provenance::fixed); }

  /// Whether the value has rows but no nodes, since it lies inside a detour.
  bool is_deferred(size_t id) const { return deferred_.contains(id); }
  void require_known(size_t id) const;
  torch::ScalarType type() const { return type_; }

  Program& program;
  const Record& record;
  Placement placement;
  ParameterExpressions parameters;

 private:
  void step();
  void step_on_constants();
  void step_on_rows();
  std::vector<Placed> results();
  Placed whole_value(size_t id);
  Placed part_of(size_t id, int part);
  /// `x` as rows, if it is a constant that is repeated along an axis as the rows are.
  Placed as_rows(const Placed& x) const;

  Provenance provenance_;
  torch::ScalarType type_;
  const Record::Operation* operation_ = nullptr;
  std::map<size_t, Placed> per_row_;
  std::set<size_t> unknown_;
  std::map<size_t, std::string> deferred_;               // With what stood in the way.
  std::map<size_t, std::vector<Placed>> complex_parts_;  // Of deferred values.
  std::optional<int> part_;
  bool thorough_;
  bool constants_as_rows_ = false;
};

}  // namespace harmonium::detail
