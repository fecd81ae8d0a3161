#pragma once

#include "derive/posterior/subtrees.hpp"
#include "derive/posterior/tree_plan.hpp"
#include "ir/evaluate.hpp"

namespace harmonium::detail {

/// How the log-mass of hidden chains or trees changes when one unit of a visible block moves. That is
/// log E[exp(change in the tables)], over the subtree that the unit reaches.
class TreeMoves {
 public:
  TreeMoves(Program& program, const Expr& v, const TreeTables& tables, std::shared_ptr<const HiddenTree> tree,
            Block block, bool all_two_state);

  /// What `changes` needs the values of: the two tables, and their slopes if those are constant.
  const std::vector<Expr>& needed() const { return needed_; }
  bool has_slopes() const { return needed_.size() > 2; }
  bool suits_kernel() const { return has_slopes() && !moves_pairs_ && block_.units.states == 1; }
  /// Null if the block reaches no table.
  const Subtrees* subtrees() const { return subtrees_.get(); }

  /// [rows, block width]. `steps` is what each column's move adds to it, for units that are not one-hot.
  Tensor changes(Evaluator& evaluate, const std::vector<Tensor>& values, const Tensor& steps) const;

 private:
  Expr v_;
  std::shared_ptr<const HiddenTree> tree_;
  Block block_;
  std::shared_ptr<const Subtrees> subtrees_;
  std::vector<Expr> needed_;
  bool moves_pairs_ = false;
};

}  // namespace harmonium::detail
