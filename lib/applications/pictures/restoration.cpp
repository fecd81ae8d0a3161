#include "harmonium/restoration.hpp"

#include <torch/utils.h>

#include "applications/pictures/over_levels.hpp"
#include "applications/pictures/overlapping_tiles.hpp"
#include "util/fail.hpp"

namespace harmonium {
namespace {

using detail::fail;
using detail::PicturePrior;

constexpr int64_t largest_tile = 96;  // Larger ones waste less on overlaps, but take long to analyse.

Tensor length_of_each(const Tensor& tiles) { return tiles.square().sum({1, 2, 3}, true).sqrt(); }

/// Minimises ‖y − x‖²/2·variance + weight·F(y) for each tile, without the first term where `missing`. The
/// steps are proximal ones with momentum, and their length follows the curvature that they meet.
Tensor most_probable(PicturePrior& prior, const Tensor& x, const Tensor& missing, const Tensor& variance,
                     const RestoreOptions& options) {
  const auto force = [&](const Tensor& y) { return options.weight * prior.score(y); };
  const double spread = std::max({x.std(false).item<double>(), options.noise, 1e-6});
  auto y = x, ahead = x;
  auto before = x + 1e-2 * spread * torch::randn(x.sizes(), make_generator(0)).to(x.options());
  auto force_before = force(before);
  auto curvature = torch::zeros_like(length_of_each(x)), run = curvature;
  // Gaps fill slowly. Elsewhere, late steps under a heavy-tailed prior mostly flatten texture.
  const auto steps = options.steps > 0 ? options.steps : missing.defined() ? 300 : 100;
  for (int64_t step = 0; step < steps; ++step) {
    const auto pull = force(ahead);
    // A step that is lost in rounding says nothing about the curvature.
    const auto moved = length_of_each(ahead - before) + 1e-6 * length_of_each(ahead) + 1e-30;
    curvature =
        torch::maximum(0.98 * curvature, (step == 0 ? 4 : 1.5) * length_of_each(pull - force_before) / moved)
            .clamp_min(1e-6 / (spread * spread));
    const auto free = ahead + pull / curvature;
    auto next = torch::lerp(x, free, variance * curvature / (variance * curvature + 1));
    if (missing.defined()) next = torch::where(missing, free, next);
    const auto change = next - y;
    const auto overshot = ((ahead - next) * change).sum({1, 2, 3}, true) > 0;
    run = (run + 1).masked_fill(overshot, 0);
    before = std::exchange(ahead, next + run / (run + 3) * change);
    force_before = pull;
    y = next;
    if (step >= 20 && change.abs().max().item<double>() < 1e-5 * spread) break;
  }
  return y;
}

/// The score of noisy pictures, from a model that has seen more noise than they have. Photographs look much
/// the same at any contrast, so it is raised until their noise is the model's.
Tensor score_at_low_noise(PicturePrior& prior, const Tensor& x, double noise) {
  const auto gain = (prior.training_noise() / noise).clamp_min(1);
  const auto mean = x.mean({2, 3}, true);
  return gain * prior.score(mean + gain * (x - mean));
}

Tensor restored_tiles(PicturePrior& prior, const Tensor& x, const Tensor& missing,
                      const RestoreOptions& options) {
  const double variance = options.noise * options.noise;
  const auto learned = prior.training_noise().square().clamp_max(variance);
  const auto excess = variance - learned;
  const bool has_gaps = missing.defined() && missing.any().item<bool>();
  const bool searches = has_gaps || excess.max().item<double>() > 0.02 * variance;
  auto y = searches ? most_probable(prior, x, has_gaps ? missing : Tensor(), excess, options) : x;
  if (!learned.any().item<bool>()) return y;
  return y + learned * score_at_low_noise(prior, y, options.noise);
}

/// Fills the gaps from their edges inwards, for the search to start from.
Tensor roughly_filled(Tensor x, Tensor missing) {
  if (missing.flatten(1).all(1).any().item<bool>())
    fail("the mask marks every pixel of a picture; it must be 0 where a pixel is known");
  x = x.masked_fill(missing, 0);
  while (missing.any().item<bool>()) {
    const auto known = torch::avg_pool2d((~missing).to(x.dtype()), 3, 1, 1);
    x = torch::where(missing, torch::avg_pool2d(x, 3, 1, 1) / known.clamp_min(1e-3), x);
    missing = missing & (known == 0);
  }
  return x;
}

/// One picture with as many channels as the prior has.
Tensor restored_picture(PicturePrior& prior, Tensor x, const Tensor& missing, const RestoreOptions& options,
                        Generator& generator, const std::function<void(double)>& on_progress) {
  const bool has_gaps = missing.defined() && missing.any().item<bool>();
  if (!has_gaps && options.noise == 0) return x;
  if (has_gaps) x = roughly_filled(x.unsqueeze(0), missing.unsqueeze(0))[0];
  if (prior.levels())
    return detail::restored_over_levels(prior, x, has_gaps ? missing : Tensor(), options, generator,
                                        on_progress);
  const auto work = [&](const Tensor& tiles, const Tensor& gaps) {
    return restored_tiles(prior, tiles, gaps, options);
  };
  return detail::over_tiles(prior, x, missing, work, on_progress);
}

}  // namespace

Tensor restore(const SavedModel& saved, const Tensor& pictures, const Tensor& missing,
               const RestoreOptions& options) {
  if (pictures.dim() != 4)
    fail("the pictures have shape {}; give [count, channels, height, width]", pictures.sizes().vec());
  if (!std::isfinite(options.noise) || (options.noise == 0 && !missing.defined()))
    fail("there is nothing to restore; give a --noise above 0, or none to have it estimated, or a --mask");
  const torch::NoGradGuard no_gradients;
  PicturePrior prior(saved, std::min({largest_tile, pictures.size(2), pictures.size(3)}));
  if (options.draw && !prior.levels())
    fail("a draw from the posterior needs a model over levels of noise, such as that of blind-denoiser.toml");
  auto generator = make_generator(options.seed);
  auto known = options;
  const auto channels = prior.shape()[0];
  if (channels != 1 && pictures.size(1) != 1 && channels != pictures.size(1))
    fail("the model takes {} channels, and the pictures have {}", channels, pictures.size(1));
  // A grey model takes each channel by itself, and a colour model sees grey as equal channels.
  const auto result =
      torch::empty(pictures.sizes(), pictures.dtype() == torch::kDouble ? torch::kDouble : torch::kFloat);
  const auto planes = channels == 1 ? pictures.size(1) : 1, count = pictures.size(0) * planes;
  for (int64_t i = 0; i < count; ++i) {
    const auto part = [&](const Tensor& all) {
      const auto picture = all.expand(pictures.sizes())[i / planes];
      return channels == 1 ? picture.narrow(0, i % planes, 1) : picture;
    };
    const auto given = part(pictures);
    const auto x = given.to(prior.options().dtype()).expand({channels, -1, -1});
    const auto gaps = missing.defined() ? part(missing) : Tensor();
    if (!(gaps.defined() ? x.isfinite() | gaps : x.isfinite()).all().item<bool>())
      fail("picture {} holds NaN or infinity; mark those pixels with --mask", i / planes);
    if (options.noise < 0 && i % planes == 0) {
      known.noise = missing.defined() ? 0 : estimate_noise(pictures[i / planes].nan_to_num(0, 0, 0));
      if (options.on_noise && !missing.defined()) options.on_noise(known.noise);
    }
    auto restored = restored_picture(
        prior, x, gaps.defined() ? gaps.expand_as(x) : gaps, known, generator, [&](double share) {
          if (options.on_progress)
            options.on_progress((static_cast<double>(i) + share) / static_cast<double>(count));
        });
    if (!restored.isfinite().all().item<bool>()) {
      fail("the model's score is not finite on picture {}; give it in the units of the training data",
           i / planes);
    }
    if (given.size(0) != channels) restored = restored.mean(0, true);
    if (known.noise == 0 && gaps.defined()) restored = torch::where(gaps, restored, given);
    part(result).copy_(restored);
  }
  return result;
}

}  // namespace harmonium
