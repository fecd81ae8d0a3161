#pragma once

#include "structure/formula/formula.hpp"
#include "structure/program/program.hpp"
#include "structure/record.hpp"

namespace harmonium::detail {

/// Turns a program's values into formulas, and the constants that it recorded into expressions in the
/// parameters. Throws an Obstacle where that cannot be done.
class Translation {
 public:
  /// `state` names the parameters and buffers.
  Translation(Algebra& algebra, const Record& record, NamedTensors state);

  void set(const Expr& input, Formula value) { known_[input.node] = value; }
  Formula operator()(const Expr& x);

 private:
  /// A recorded value without its repeats, with its entries in order, as a matrix of this shape.
  Formula constant(size_t id, int64_t height, int64_t width);
  Formula from_outside(size_t id, int64_t height, int64_t width);
  /// Empty unless the operation is a view, a product or a sum that a formula can show.
  Formula linear(const Record::Operation& operation, size_t id, int64_t height, int64_t width);
  /// The same for elementwise operations.
  Formula entrywise(const Record::Operation& operation, size_t id, int64_t height, int64_t width);
  Formula foreign(const Record::Operation& operation, size_t id, int64_t height, int64_t width);
  Index shape_of(size_t id) const { return c10::IntArrayRef(record_.values[id].shape).vec(); }
  Index compact_shape(size_t id) const;

  Algebra& algebra_;
  const Record& record_;
  NamedTensors state_;
  std::map<size_t, const Record::Operation*> makers_;
  std::map<const Node*, Formula> known_;
  std::map<std::pair<size_t, int64_t>, Formula> constants_;
};

}  // namespace harmonium::detail
