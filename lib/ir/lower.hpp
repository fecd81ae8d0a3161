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
  Lowering(Program& target, const Record& source, const std::vector<Expr>& inputs);
  Expr run();

  const Record::Operation& operation() const { return *operation_; }
  const Record::Value& output(size_t k = 0) const { return record.values[operation_->outputs[k]]; }
  /// The operation, or its twin if it works in place.
  c10::OperatorHandle handle() const;
  Placed value(size_t id);
  /// A tensor or a number.
  Placed argument(size_t position);
  /// `combine` of the first `count` arguments, broadcast against each other.
  Placed combined(size_t count, const Placement::Combine& combine);
  /// An index's contents on the CPU; undefined if they can change.
  Tensor index(size_t id) const { return provenance_.contents(id, Provenance::fixed); }

  Program& program;
  const Record& record;
  Placement placement;
  ParameterExpressions parameters;

 private:
  void step();
  std::vector<Placed> results();
  void require_known(size_t id) const;

  Provenance provenance_;
  torch::ScalarType type_;
  const Record::Operation* operation_ = nullptr;
  std::map<size_t, Placed> per_row_;
  std::set<size_t> unknown_;
};

}  // namespace harmonium::detail
