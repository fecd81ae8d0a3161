#pragma once

#include "evaluation/stein_residuals.hpp"

// Three ways in which Stein residuals can depart from zero.
namespace harmonium::detail {

/// The mean of each residual in standard errors, [residuals].
Tensor residual_scores(const SteinResiduals& residuals);

/// The same for rₐ·t_b + r_b·tₐ, with the statistics t, [leading, leading]. It is NaN on and below the
/// diagonal, and within one column.
Tensor pair_scores(const SteinResiduals& residuals);

/// Under the model, the signs of the rows' residuals might as well be random.
struct SignBootstrap {
  /// The largest of `residual_scores` in size under each choice of signs, [draws].
  Tensor largest_scores;
  /// Σᵢ≠ⱼ Σₐ rₐ(xᵢ)·rₐ(xⱼ)·k(xᵢ, xⱼ) for Gaussian kernels k of units other than a's, [bandwidths, 1 + draws].
  /// The first of each has the true signs.
  Tensor discrepancies;
};
/// Rows are paired only within blocks, so that time and memory are linear in their number.
SignBootstrap bootstrap_signs(const SteinResiduals& residuals, int64_t draws, Generator& generator);

}  // namespace harmonium::detail
