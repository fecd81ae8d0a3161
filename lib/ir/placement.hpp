#pragma once

#include "ir/program.hpp"

// Recorded tensors have any shape and the program's values have one. A tensor of positions ties the two
// together: views and permutations act on the positions, and so need no rules and cost nothing.
namespace harmonium::detail {

/// A recorded tensor: its entry with position p is column p % width of row p / width of `expr`. All rows
/// of a constant are row 0.
struct Placed {
  Expr expr;
  Tensor positions;
  bool per_row = true;

  Placed with_positions(Tensor moved) const { return {expr, std::move(moved), per_row}; }
};

/// Operations on placed tensors. Each throws an Obstacle if an entry of its result would mix rows.
class Placement {
 public:
  using Combine = std::function<Expr(const std::vector<Expr>&)>;
  /// Reduces the columns of `x` that have the same target, to `width` columns.
  using Reduce = std::function<Expr(const Expr& x, const Index& targets, int64_t width)>;

  Placement(Program& program, int64_t rows) : program_(program), rows_(rows) {}

  int64_t rows() const { return rows_; }
  /// `x` as a tensor of the given shape, which holds one row after another.
  Placed by_rows(const Expr& x, c10::IntArrayRef shape) const;
  /// The opposite: the entries of a tensor that holds one row after another, or of a constant, in order.
  Expr in_order(const Placed& x);

  /// `combine` of operands that are broadcast against each other.
  Placed pointwise(const std::vector<Placed>& operands, const Combine& combine);
  Placed reduce(const Placed& x, c10::IntArrayRef axes, bool keep_axes, const Reduce& reducer);
  Placed sum(const Placed& x, c10::IntArrayRef axes, bool keep_axes);
  /// [..., in] @ matrix.
  Placed project(const Placed& x, const Expr& matrix);
  /// Entries picked by `sources`: 0 is zero, 1 is `fill`, and the rest count through the parts' entries.
  Placed assemble(const std::vector<Placed>& parts, const Tensor& sources, double fill);
  /// `base`, with each entry of `x` added at the flat position that `targets` has for it.
  Placed accumulate(const Placed& base, const Placed& x, const Tensor& targets);

 private:
  Tensor group_by_row(const Tensor& row_of_entry) const;

  Program& program_;
  int64_t rows_;
};

}  // namespace harmonium::detail
