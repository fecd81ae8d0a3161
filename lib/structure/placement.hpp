#pragma once

#include "structure/program.hpp"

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

  Placement(Program& program, int64_t rows) : program_(program), rows_(rows) {}

  /// `x` as a tensor of the given shape, whose first axis is the rows.
  Placed by_rows(const Expr& x, c10::IntArrayRef shape) const;

  /// `combine` of operands that are broadcast against each other.
  Placed pointwise(const std::vector<Placed>& operands, const Combine& combine);
  Placed sum(const Placed& x, c10::IntArrayRef axes, bool keep_axes);
  /// [..., in] @ matrix, where each row of data holds exactly one vector.
  Placed project(const Placed& x, const Expr& matrix);
  /// `join` concatenates or stacks tensors.
  Placed concatenate(const std::vector<Placed>& parts,
                     const std::function<Tensor(const std::vector<Tensor>&)>& join);
  /// The single column of a tensor of shape [rows].
  Expr column(const Placed& x);

 private:
  Tensor group_by_row(const Tensor& row_of_entry) const;

  Program& program_;
  int64_t rows_;
};

}  // namespace harmonium::detail
