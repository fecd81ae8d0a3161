#pragma once

#include "analysis/reach.hpp"
#include "derive/posterior/sum_product.hpp"
#include "util/autograd.hpp"

namespace harmonium::detail {

/// A visible unit changes the potentials of some hidden units, and what that does to F depends only on the
/// joint distribution of the smallest subtree that holds them. For one hidden unit that is its marginal. This
/// is a copy of each visible unit's subtree, all in one forest, so that one pass serves all.
class Subtrees {
 public:
  /// `reach` follows the visible units through the two tables, one of which at least depends on them. Throws
  /// an Obstacle if the copies would be too many.
  Subtrees(const HiddenTree& tree, Reach& reach, const Expr& unary, const Expr& pairs);

  /// The copies' share of the result of `log_marginals`.
  Potentials marginals(const Potentials& whole) const;
  /// The same of changes in the unary table, [colours, places, ...], or of the pairs', [colours, edges, ...].
  /// It is zero where a change is due to another unit.
  Tensor changes(const Tensor& by_colour, bool of_pairs) const;

  Colouring colouring;  ///< Of the visible units.
  Forest forest;
  Index owners;  ///< By place: the visible unit that the copy is for.
  /// The copies again, sorted by their visible unit, as `kernels::TreeFlips` takes them.
  struct ByOwner {
    Tensor places;
    Tensor starts;
    Tensor parents;
    Tensor tables;
  } by_owner;

 private:
  struct Copies;
  explicit Subtrees(const Copies& copies);

  Index originals_;
  Index original_edges_;
  std::array<Index, 2> sources_;
};

/// `function` of a few rows at a time, where that bounds the memory. The first `with_rows` inputs and the
/// result have the rows on their last axis, unless that has one entry.
Tensor in_row_chunks(const TensorFunction& function, const std::vector<Tensor>& inputs, size_t with_rows,
                     int64_t numbers_per_row);

}  // namespace harmonium::detail
