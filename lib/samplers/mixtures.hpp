#pragma once

#include <functional>

#include "harmonium/family.hpp"
#include "harmonium/model.hpp"

// Work on a mixture for each of several rows, whose components lie along axis 1.
namespace harmonium::detail {

/// x[row, index[row, i], ...], of shape [rows, indices, ...].
Tensor taken(const Tensor& x, const Tensor& index);

/// `count` indices for each row, in order, as evenly in proportion to exp(`log_weights`) as they can be.
Tensor systematic_draws(const Tensor& log_weights, int64_t count, Generator& generator);
/// One index along the last axis, with probability ∝ exp(`logits`).
Tensor draw_index(const Tensor& logits, Generator& generator);

/// (1 − β)·log(wₖ qₖ) from log qₖ, [rows, states, components], in float64. It is −∞ at any β for a component
/// that a row lacks.
Tensor tempered_scores(const Tensor& log_densities, const Tensor& log_weights, double beta);

/// The candidates that `distinct_optima` keeps.
struct Picks {
  Tensor index;  ///< [rows, picks]. A row that has run out repeats its first.
  Tensor used;   ///< Booleans like `index`, false for those repeats.
};
/// Takes the best candidate of each row by `scores`, drops those that `explains` says lie in the same
/// optimum, and goes on while any is within `margin` of the best. `explains` maps [rows, 1] to booleans like
/// `scores`.
Picks distinct_optima(const Tensor& scores, int64_t most, double margin,
                      const std::function<Tensor(const Tensor& pick)>& explains);

/// The natural parameters of independent discrete units or counts that have these means, [..., width].
Tensor field_for_means(const Units& units, const Tensor& means);
/// The means of some states, [rows, states, width], with one more state of each kind so that none is
/// impossible.
Tensor smoothed_means(const Units& units, const Tensor& states);
/// For flat natural parameters of such units.
std::unique_ptr<Conditional> independent_units(const Units& units, const Tensor& field);

}  // namespace harmonium::detail
