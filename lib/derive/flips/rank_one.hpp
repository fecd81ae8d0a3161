#pragma once

#include "derive/flips/local_changes.hpp"
#include "derive/score/jacobian.hpp"

namespace harmonium::detail {

/// What a value becomes when one column of v moves by δ, for all the moves at once and as more of the
/// program.
///
/// A value has `LocalChanges` while each of its columns reads only a few units. Any other has a direction for
/// each move. A move is a rank-one change, so a linear map of v, or of a function of each unit, gains δ times
/// one row of its matrix and is not run again. Only what lies downstream is, and where that is elementwise
/// the scheduler makes it a pairwise reduction.
class RankOneMoves {
 public:
  /// The columns that move are [offset, offset + count), and `delta` is [rows, count]. A one-hot unit moves
  /// to each of its `states` in turn, and its `delta` is 1 − v.
  RankOneMoves(Program& program, const Expr& v, int64_t offset, const Expr& delta, int64_t states);

  bool is_local(const Node* node) { return local_.is_local(node); }
  /// The change in Σⱼ weightⱼ·nodeⱼ under each move, [rows, count]. Throws an Obstacle if it is too large.
  Expr change(const Expr& weight, const Node* node);
  /// The same for a term that is affine in each unit, from its gradient by v.
  Expr change_along(const Expr& gradient);
  /// The derivatives of an affine value by the columns that move, [count, width].
  Expr slopes(const Node* node);

 private:
  /// [rows, count, width], unless no move changes it.
  Expr moved(const Node* node);
  Expr find_moved(const Node& node);
  /// For one-hot units: Σ v·x over each column's unit, where `x` has a column for each move.
  Expr at_present_states(const Expr& x);
  /// by_move[row, d]·matrix[d, j]
  Expr outer(const Expr& by_move, const Expr& matrix);

  Program& program_;
  Expr v_;
  int64_t offset_;
  Expr delta_;
  int64_t states_;
  Jacobians jacobians_;
  LocalChanges local_;
  std::map<const Node*, Expr> moved_;
};

}  // namespace harmonium::detail
