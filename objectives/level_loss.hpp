#pragma once

#include "harmonium/levels.hpp"
#include "stepped_loss.hpp"

// Denoising at a level of its own for each row: y = x + σε in d dimensions, with τ = log σ².
namespace harmonium::objectives {

inline Tensor gaussian_noise(Model& model, const Batch& batch, Generator& generator) {
  return on_continuous_units(model, torch::randn(batch.values.sizes(), generator, batch.values.options()));
}

/// ½‖σ∇F − ε‖²/d + level_weight·(∂F/∂τ − ½(d − ‖ε‖²))²/d². The factor σ gives every level a loss of the same
/// size. The draws are "levels" and "noise". With an "opposite" noise each row is taken twice, which cancels
/// the variance that swamps a low level.
inline Loss loss_over_levels(Model& model, const Batch& batch, const Draws& draws, double level_weight) {
  const bool antithetic = draws.contains("opposite");
  const auto sides = [&](const Tensor& one, const Tensor& other) {
    return antithetic ? torch::cat({one, other}) : one;
  };
  const auto mean = [&](const Tensor& each) {
    return batch.mean(each.view({antithetic ? 2 : 1, -1}).mean(0));
  };
  const auto sigma = sides(draws.at("levels"), draws.at("levels"));
  const auto noise = sides(draws.at("noise"), draws.at(antithetic ? "opposite" : "noise"));
  const auto y = sides(batch.values, batch.values).addcmul(sigma, noise);
  const auto d = static_cast<double>(width(model.modelled_layer()));
  const auto [slope, by_level] =
      level_weight > 0 ? slopes_at(model, y, sigma) : LevelSlopes{score_at(model, y, sigma), {}};
  const auto space = mean(noise.addcmul(sigma, slope).square().sum(1)) / (2 * d);
  if (level_weight == 0) return {space};
  const auto level = mean((by_level - 0.5 * (d - noise.square().sum(1))).square()) / (d * d);
  return {space + level_weight * level, {{"space", space}, {"level", level}}};
}

}  // namespace harmonium::objectives
