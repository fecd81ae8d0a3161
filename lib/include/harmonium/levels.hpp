#pragma once

#include "harmonium/model.hpp"

// What follows from an energy that reads the level of noise, where each row has a level of its own. `levels`
// is [rows, 1]. The coordinate τ of a level is log σ² for real units, and its log-odds for discrete ones.
namespace harmonium {

/// Levels whose τ is uniform over the model's range. They are spread evenly, which lowers a batch's noise.
Tensor draw_levels(const Model& model, int64_t rows, Generator& generator);

/// F(v, level), [rows].
Tensor free_energy_at(Model& model, const Tensor& v, const Tensor& levels);
/// As `score`.
Tensor score_at(Model& model, const Tensor& v, const Tensor& levels);
/// As `flip_differences`, with zeros in the columns of any context.
Tensor flip_differences_at(Model& model, const Tensor& v, const Tensor& levels);

/// The two derivatives of F that one pass gives.
struct LevelSlopes {
  Tensor score;     ///< −∇F, [rows, width]; zero for discrete units.
  Tensor by_level;  ///< ∂F/∂τ, [rows].
};
/// Both are differentiable in the parameters.
LevelSlopes slopes_at(Model& model, const Tensor& v, const Tensor& levels);

}  // namespace harmonium
