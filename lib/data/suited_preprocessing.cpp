#include "data/suited_preprocessing.hpp"

#include <c10/util/accumulate.h>

#include "data/patches.hpp"
#include "rows/chunks.hpp"

namespace harmonium::detail {
namespace {

constexpr int64_t widest_whitened = 4096;

/// Of the rows whose number is `fold` modulo `folds`: the weighted sum of xx′, and of the weights.
std::pair<Tensor, double> scatter_of(const Dataset& data, const Tensor& mean, int64_t fold, int64_t folds) {
  const auto rows = data.values.slice(0, fold, data.rows(), folds);
  const auto weights = data.weights.defined()
                           ? data.weights.slice(0, fold, data.rows(), folds).to(torch::kDouble)
                           : torch::ones({rows.size(0)}, torch::kDouble);
  auto sum = torch::zeros({mean.size(0), mean.size(0)}, torch::kDouble);
  for (int64_t first = 0; const auto& chunk : row_chunks(rows)) {
    const auto centred = chunk.to(torch::kDouble) - mean;
    sum.addmm_(centred.t() * weights.narrow(0, first, chunk.size(0)), centred);
    first += chunk.size(0);
  }
  return {sum, weights.sum().item<double>()};
}

/// ZCA by (1 − λ)C + λ·mean(diag C)·I. Few rows find correlations that are not there, so λ is the one under
/// which a Gaussian does best in cross-validation. The step is always invertible.
Preprocessing::Step fit_shrunk_whitening(const Dataset& data, double deviation) {
  const auto mean = summarise(data).mean;
  const auto folds = std::min<int64_t>(5, data.rows());
  std::vector<std::pair<Tensor, double>> parts;
  auto scatter = torch::zeros({}, torch::kDouble);
  double total = 0;
  for (int64_t fold = 0; fold < folds; ++fold) {
    parts.push_back(scatter_of(data, mean, fold, folds));
    scatter = scatter + parts.back().first;
    total += parts.back().second;
  }
  const auto level = (scatter.diagonal().mean() / total).clamp_min(1e-30);
  const auto shares = torch::logspace(-6, 0, 37, 10, torch::kDouble).unsqueeze(1);
  auto losses = torch::zeros({shares.size(0)}, torch::kDouble);
  for (const auto& [held_out, weight] : parts) {
    if (weight >= total) continue;
    const auto [variances, axes] = torch::linalg_eigh((scatter - held_out) / (total - weight));
    const auto shrunk = torch::lerp(variances.clamp_min(0), level, shares);
    losses += (weight * shrunk.log() + (held_out.mm(axes) * axes).sum(0) / shrunk).sum(1);
  }
  const auto [variances, axes] = torch::linalg_eigh(scatter / total);
  const auto deviations =
      torch::lerp(variances.clamp_min(0), level, shares[losses.argmin()]).sqrt() / deviation;
  return {"zca",
          {},
          {{"mean", mean},
           {"forward", (axes / deviations).mm(axes.t())},
           {"backward", (axes * deviations).mm(axes.t())}}};
}

}  // namespace

Preprocessing fit_suited(const Dataset& raw, PreprocessingOptions options, const TrainingDefaults& defaults,
                         uint64_t seed, int reader) {
  using enum TrainingDefaults::Input;
  const auto fitted = [&] { return Preprocessing::fit(raw, options, seed, reader); };
  if (defaults.input == spins) {
    require_table(raw);
    const auto columns = summarise(raw);
    options.spins = options.spins ||
                    (columns.least.min().item<double>() == 0 && columns.greatest.max().item<double>() <= 1);
    return fitted();
  }
  const bool pictures = !raw.values.defined() || picture_shape(raw.shape);
  if (pictures && (!raw.values.defined() || raw.values.size(1) > widest_whitened)) options.patches = 8;
  if (options.patches > 0 && defaults.patch_side > 0)
    options = {.patches = defaults.patch_side, .patch_count = options.patch_count};
  if (!options.whiten.empty()) return fitted();
  // A density could put all its mass on the whole numbers that pixels take.
  options.dequantise =
      pictures && !(raw.values.defined() ? raw.values : raw.pictures.front()).is_floating_point();

  const bool whitens = defaults.input == whitened &&
                       (options.patches > 0 || (raw.values.size(1) <= widest_whitened && !has_holes(raw)));
  if (defaults.input == scaled || (pictures && defaults.patch_side > 0 && !whitens)) {
    options.divide = 1;
    const auto columns = summarise(fitted().apply(raw, seed));
    const auto variance = (columns.deviation.square().mean() + columns.mean.var(false)).item<double>();
    options.divide = variance > 0 && std::isfinite(variance) ? std::sqrt(variance) : 1;
    return fitted();
  }
  // Pixels share one unit, and those at a picture's edge may hardly vary.
  options.standardise = !pictures || !whitens;
  auto first = fitted();
  if (!whitens) return first;
  auto steps = first.steps();
  // More rows would change little, and would need a second copy of the data.
  const auto most_rows = std::max<int64_t>(20'000, 40'000'000 / c10::multiply_integers(first.input_shape()));
  steps.push_back(fit_shrunk_whitening(
      first.apply(options.patches == 0 ? spread_rows(raw, most_rows) : raw, seed), defaults.deviation));
  return first.with_steps(steps);
}

}  // namespace harmonium::detail
