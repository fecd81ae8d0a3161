#pragma once

#include <functional>

#include "harmonium/model_file.hpp"

namespace harmonium {

/// What is known of the damage, and how hard to search.
struct RestoreOptions {
  /// The deviation of the pictures' noise, in their own units. Negative to estimate it for each picture, or
  /// for none where there is a mask.
  double noise = -1;
  double weight = 1;  ///< Of the model's energy against the data, where a minimum is sought.
  int64_t steps = 0;  ///< Of that search, at most; 0 for 100, or 300 with gaps; over levels, 60.
  std::function<void(double share)> on_progress{};  ///< Told the share of the work that is done.
  /// Gives one draw from the posterior, and not its mean. It needs a model over levels of noise.
  bool draw = false;
  uint64_t seed = 0;                             ///< Of the draw.
  std::function<void(double noise)> on_noise{};  ///< Told each estimate of the noise.
};

/// Pictures of [count, channels, height, width] without their noise, and with the pixels that `missing` marks
/// filled in. `missing` is undefined, or broadcasts to them. Works on overlapping tiles, from the score
/// alone.
///
/// If the model was trained on data with noise τ, and the pictures x have noise σ, it finds the y that
/// minimises ‖y − x‖²/2(σ² − τ²) + weight·F(y), which is x itself for σ = τ, and returns y − τ²∇F(y). For σ <
/// τ it raises the contrast by τ/σ first, and lowers it afterwards.
///
/// A model over levels of noise returns x − σ²∇F(x, σ). It fills gaps, and draws, by going down its levels.
Tensor restore(const SavedModel& saved, const Tensor& pictures, const Tensor& missing,
               const RestoreOptions& options);

/// The deviation of the white noise in one picture, [channels, height, width].
double estimate_noise(const Tensor& picture);

/// As `restore`, from files: `source` and `mask` are each a PNG or an array of pictures, and a pixel is
/// missing where the mask is not 0. `out` is a PNG, or else a .npy in the source's shape. Returns the
/// restored pictures.
Tensor restore_file(const SavedModel& saved, const std::string& source, const std::string& mask,
                    const std::filesystem::path& out, const RestoreOptions& options);

}  // namespace harmonium
