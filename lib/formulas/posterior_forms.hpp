#pragma once

#include "derive/analysis.hpp"
#include "formulas/translation.hpp"

namespace harmonium::detail {

/// What follows from p(h|v), as formulas in v.
struct PosteriorForms {
  Formula free_energy;
  Formulas means;  ///< By block.
  /// The error, the variance and the curvature. Throws an Obstacle if they have no closed form.
  std::function<std::array<Formula, 3>()> terms;
};

/// Throws an Obstacle if F has no closed form.
PosteriorForms posterior_forms(const Analysis& analysis, Translation& translate);

/// The mean of one block of a layer, under its name.
Formula named_mean(Formula mean, const Layer& layer, size_t block, const std::string& symbol,
                   const std::string& variable);

/// The derivative of a scalar by an input, and the matrix of that one's derivatives.
std::pair<Expr, Expr> slope_and_hessian(Program& program, const Expr& scalar, const Expr& input);
/// x with matrix·x = b.
Formula solved(Formula matrix, Formula b);

template <typename Path>
const Path& closed_form(const Attempt<Path>& attempt) {
  if (!attempt.path) throw Obstacle(attempt.obstacle);
  return *attempt.path;
}

}  // namespace harmonium::detail
