#pragma once

#include "capture/record.hpp"
#include "ir/formula/formula.hpp"
#include "ir/parameters.hpp"

namespace harmonium::detail {

/// Turns a program's values into formulas. Throws an Obstacle for a value that has none.
class Translation {
 public:
  /// `state` names the parameters and buffers among the record's values.
  Translation(Algebra& algebra, Program& program, const Record& record, NamedTensors state)
      : algebra_(algebra), parameters_(program, record), state_(std::move(state)) {}

  void set(const Expr& input, Formula value) { known_[input.node] = value; }
  Formula operator()(const Expr& x);
  Formulas operator()(const std::vector<Expr>& values);

 private:
  /// A leaf of the program: an expression that it leaves to the record, a parameter or a literal.
  Formula recorded(size_t id, int64_t height, int64_t width);
  Formula from_outside(size_t id, int64_t height, int64_t width);
  /// The call of an operation that has no rule.
  Formula foreign(const Record::Operation& operation, size_t id, int64_t height, int64_t width);

  Algebra& algebra_;
  ParameterExpressions parameters_;
  NamedTensors state_;
  std::map<const Node*, Formula> known_;
};

}  // namespace harmonium::detail
