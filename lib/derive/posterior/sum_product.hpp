#pragma once

#include "analysis/forest.hpp"

// The sum-product algorithm, in logarithms. The rows are the last axis, along which LibTorch vectorises.
namespace harmonium::detail {

/// log p(s) = Σ unary[place, s_place] + Σ pairs[edge, s_child, s_parent], up to a constant.
struct Potentials {
  Tensor unary;  ///< [places, states, rows]
  Tensor pairs;  ///< [edges, states, states, rows or 1]
};

/// From the same as [rows or 1, places · states] and [rows or 1, edges · states²].
Potentials potentials_of(const HiddenTree& tree, const Tensor& unary, const Tensor& pairs);

/// log Σ exp of the potentials over all states, [rows].
Tensor log_mass(const Forest& forest, const Potentials& potentials);
/// The same for each tree, [roots, ...]. The sums are not rescaled, so the potentials must be near
/// normalised.
Tensor log_mass_by_tree(const Forest& forest, const Potentials& potentials);

/// The distribution as log p(s_place), and log p(s_child | s_parent) for each row.
Potentials log_marginals(const Forest& forest, const Potentials& potentials);

/// Indicators of a joint draw from such marginals, [places, states, rows].
Tensor draw_along(const Forest& forest, const Potentials& marginals, Generator& generator);

/// The variance of Σ terms under such marginals, added up over the trees. [rows].
Tensor variance_along_trees(const Forest& forest, const Potentials& marginals, const Potentials& terms);

}  // namespace harmonium::detail
