#include "applications/pictures/over_levels.hpp"

#include "applications/pictures/overlapping_tiles.hpp"

namespace harmonium::detail {
namespace {

/// Tweedie's formula: the mean of the clean picture is x − σ²∇F(x, σ). Photographs look much the same at any
/// contrast, so that is changed until the noise lies within the model's range.
Tensor posterior_mean(PicturePrior& prior, const Tensor& x, double noise, const Tensor& only_gaps,
                      const std::function<void(double)>& on_progress) {
  const auto [lowest, highest] = prior.levels().value();
  const double level = std::clamp(noise, lowest, highest), gain = level / noise;
  const auto work = [&](const Tensor& tiles, const Tensor& /*missing*/) {
    const auto mean = tiles.mean({2, 3}, true);
    return tiles + noise * level * prior.score(mean + gain * (tiles - mean), level);
  };
  return over_tiles(prior, x, only_gaps, work, on_progress, only_gaps.defined());
}

}  // namespace

Tensor restored_over_levels(PicturePrior& prior, const Tensor& x, const Tensor& missing,
                            const RestoreOptions& options, Generator& generator,
                            const std::function<void(double)>& on_progress) {
  const auto [lowest, highest] = prior.levels().value();
  const double noise = options.noise;
  const auto steps = options.steps > 0 ? options.steps : 60;
  const auto gaussian = [&] { return torch::randn(x.sizes(), generator, x.options()); };
  const int64_t stages = (missing.defined() ? 1 : 0) + (options.draw && noise > 0 ? 1 : 0);
  double done = 0;
  auto y = x;
  // Lowers the noise of y in even steps of its logarithm. A draw takes the steps of the reverse diffusion.
  // `known` puts back the pixels that are given, with that much noise.
  const auto descend = [&](double from, double to, const std::function<Tensor(double)>& known) {
    const double ratio = std::pow(to / from, 1 / static_cast<double>(steps)), kept = ratio * ratio;
    for (int64_t step = 0; step < steps; ++step) {
      const double level = from * std::pow(ratio, step);
      const auto mean = posterior_mean(prior, y, level, known ? missing : Tensor(), [](double) {});
      y = options.draw ? mean.lerp(y, kept) + level * std::sqrt(1 - kept) * gaussian() : mean;
      if (known) y = torch::where(missing, y, known(level * ratio));
      on_progress(++done / static_cast<double>(stages * steps + 1));
    }
  };

  double left = noise;
  if (missing.defined()) {
    left = noise > 0 ? noise : lowest / 2;
    const auto known = [&](double level) {
      return options.draw ? x + std::sqrt(std::max(0.0, level * level - noise * noise)) * gaussian() : x;
    };
    const double first = std::max(highest, 2 * noise);
    y = known(first);
    descend(first, left, known);
  }
  if (options.draw && noise > 0) {
    left = std::min(noise, lowest) / 4;
    descend(noise, left, {});
  }
  return posterior_mean(prior, y, left, noise == 0 ? missing : Tensor(), [&](double share) {
    on_progress((done + share) / static_cast<double>(stages * steps + 1));
  });
}

}  // namespace harmonium::detail
