#pragma once

#include <functional>

#include "harmonium/model_file.hpp"

namespace harmonium::detail {

struct RestoreOptions {
  double noise = 0;   ///< The deviation of the pictures' noise, in their own units.
  double weight = 1;  ///< Of the model's energy against the data, where a minimum is sought.
  int64_t steps = 300;
  std::function<void(double share)> on_progress{};
};

/// Pictures of [count, channels, height, width] without their noise, and with the pixels that `missing` marks
/// filled in. `missing` is undefined, or broadcasts to them. Works on overlapping tiles, from the score
/// alone.
///
/// If the model was trained on data with noise τ, and the pictures x have noise σ, it first finds the y that
/// minimises ‖y − x‖²/2(σ² − τ²) + weight·F(y), which is x itself for σ ≤ τ, and then returns
/// y − min(σ, τ)²∇F(y).
Tensor restore(const SavedModel& saved, const Tensor& pictures, const Tensor& missing,
               const RestoreOptions& options);

}  // namespace harmonium::detail
