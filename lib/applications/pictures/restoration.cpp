#include "harmonium/restoration.hpp"

#include <torch/utils.h>

#include "applications/pictures/picture_prior.hpp"
#include "util/fail.hpp"

namespace harmonium {
namespace {

using detail::fail;
using detail::PicturePrior;

constexpr int64_t largest_tile = 96;  // Larger ones waste less on overlaps, but take long to analyse.
constexpr int64_t widest_overlap = 32;
constexpr int64_t pixels_at_a_time = 1 << 15;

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

/// Where the tiles along one axis begin, and the weight of each of their pixels.
struct TileAxis {
  TileAxis(int64_t length, int64_t side, bool any_size) {
    // Only the rim of a large tile is spoilt. Patches are all averaged, as each has little context.
    const auto overlap =
        any_size ? std::min(widest_overlap, side / 2) : side - std::max<int64_t>(1, side / 4);
    const auto gaps = (length - side + side - overlap - 1) / (side - overlap);
    for (int64_t i = 0; i <= gaps; ++i) starts.push_back(gaps == 0 ? 0 : (length - side) * i / gaps);
    const auto inwards = torch::arange(1, side + 1, torch::kFloat);
    const auto ramp = (torch::minimum(inwards, inwards.flip(0)) / std::max<int64_t>(overlap, 1)).clamp_max(1);
    weights = any_size ? ramp.pow(4) : ramp;
  }

  std::vector<int64_t> starts;
  Tensor weights;
};

/// One picture with as many channels as the prior has.
Tensor restored_picture(PicturePrior& prior, Tensor x, Tensor missing, const RestoreOptions& options,
                        const std::function<void(double)>& on_progress) {
  const auto height = x.size(1), width = x.size(2), down = prior.shape()[1], across = prior.shape()[2];
  if (missing.defined()) x = roughly_filled(x.unsqueeze(0), missing.unsqueeze(0))[0];
  // A picture smaller than a tile is mirrored until it fills one.
  for (const int64_t axis : {1, 2}) {
    for (auto* planes : {&x, &missing}) {
      while (planes->defined() && planes->size(axis) < prior.shape()[axis])
        *planes = torch::cat({*planes, planes->flip(axis)}, axis).slice(axis, 0, prior.shape()[axis]);
    }
  }
  const TileAxis rows(x.size(1), down, prior.any_size()), columns(x.size(2), across, prior.any_size());
  const auto weights = torch::outer(rows.weights, columns.weights).to(x.dtype());
  const auto count = std::ssize(rows.starts) * std::ssize(columns.starts);
  const auto tile = [&](const Tensor& planes, int64_t i) {
    return planes.narrow(1, rows.starts[i / columns.starts.size()], down)
        .narrow(2, columns.starts[i % columns.starts.size()], across);
  };
  const auto total = torch::zeros_like(x), weight = torch::zeros_like(x.slice(0, 0, 1));
  const auto batch = std::max<int64_t>(1, pixels_at_a_time / (down * across));
  for (int64_t first = 0; first < count; first += batch) {
    const auto last = std::min(count, first + batch);
    const auto stacked = [&](const Tensor& planes) {
      std::vector<Tensor> tiles;
      for (int64_t i = first; planes.defined() && i < last; ++i) tiles.push_back(tile(planes, i));
      return tiles.empty() ? Tensor() : torch::stack(tiles).to(prior.options().device());
    };
    const auto results = restored_tiles(prior, stacked(x), stacked(missing), options).cpu();
    for (int64_t i = first; i < last; ++i) {
      tile(total, i).addcmul_(results[i - first], weights);
      tile(weight, i).add_(weights);
    }
    on_progress(static_cast<double>(last) / static_cast<double>(count));
  }
  return total.div_(weight).slice(1, 0, height).slice(2, 0, width);
}

}  // namespace

Tensor restore(const SavedModel& saved, const Tensor& pictures, const Tensor& missing,
               const RestoreOptions& options) {
  if (pictures.dim() != 4)
    fail("the pictures have shape {}; give [count, channels, height, width]", pictures.sizes().vec());
  if (!std::isfinite(options.noise) || options.noise < 0 || (options.noise == 0 && !missing.defined()))
    fail("there is nothing to restore; give the noise's standard deviation with --noise, or a --mask");
  const torch::NoGradGuard no_gradients;
  PicturePrior prior(saved, std::min({largest_tile, pictures.size(2), pictures.size(3)}));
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
    auto restored =
        restored_picture(prior, x, gaps.defined() ? gaps.expand_as(x) : gaps, options, [&](double share) {
          if (options.on_progress)
            options.on_progress((static_cast<double>(i) + share) / static_cast<double>(count));
        });
    if (!restored.isfinite().all().item<bool>()) {
      fail("the model's score is not finite on picture {}; give it in the units of the training data",
           i / planes);
    }
    if (given.size(0) != channels) restored = restored.mean(0, true);
    if (options.noise == 0 && gaps.defined()) restored = torch::where(gaps, restored, given);
    part(result).copy_(restored);
  }
  return result;
}

}  // namespace harmonium
