#include "derive/derivation.hpp"
#include "derive/stack.hpp"
#include "evaluation/rows.hpp"
#include "harmonium/autoencoder.hpp"
#include "harmonium/distribution.hpp"
#include "harmonium/sampled.hpp"
#include "model/layer.hpp"
#include "training/lbfgs.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

// Measurements on corrupted rows: denoising and novelty.
#include "model/modes.hpp"

namespace harmonium {
namespace {

using namespace detail;

/// Each discrete unit's mean given all the others.
Tensor mean_given_others(Model& model, const Units& units, const Tensor& v) {
  const auto differences = flip_differences(model, v);
  if (units.states > 1) return (-differences).unflatten(1, {-1, units.states}).softmax(2).flatten(1);
  return torch::lerp(v, 1 + low_state(units) - v, (-differences).sigmoid());
}

/// Rows do not interact, so one search serves them all.
Tensor most_probable(Model& model, const Tensor& noisy, double sigma) {
  if (sigma == 0) return noisy;
  Derivation derivation(model);
  const auto function = [&](const Tensor& flat) -> Lbfgs::Point {
    const auto v = flat.view_as(noisy).to(noisy.options());
    const auto pull = (v - noisy) / (sigma * sigma);
    const auto value =
        derivation.free_energy(v).sum(torch::kDouble) + 0.5 * (pull * (v - noisy)).sum(torch::kDouble);
    return {flat, value.item<double>(), (pull - derivation.score(v)).flatten().to(flat.options())};
  };
  Lbfgs solver;
  solver.start(function(noisy.flatten().to(torch::kCPU, torch::kDouble)));
  constexpr int most_iterations = 100;
  const auto settled = [&] {
    return solver.point().gradient.square().mean().sqrt().item<double>() < 1e-3 / sigma;
  };
  for (int i = 0; i < most_iterations && !settled() && solver.step(function);) ++i;
  return solver.point().x.view_as(noisy).to(noisy.options());
}

using Denoiser = std::function<Tensor(const Tensor& noisy, double level)>;

std::vector<std::pair<std::string, Denoiser>> denoisers(Model& model, const Tensor& example) {
  const auto& layer = model.visible_layer();
  std::vector<std::pair<std::string, Denoiser>> found{
      {"noisy", [](const Tensor& v, double /*level*/) { return v; }}};
  const bool real = all_units(layer, is_real);
  try {
    const Decoding decoding(model);
    decoding.reconstructed(example);
    found.emplace_back("reconstruction",
                       [decoding](const Tensor& v, double /*level*/) { return decoding.reconstructed(v); });
  } catch (const Error&) {
    const auto units = uniform_discrete_units(layer);
    if (!units && !real) throw;
    if (units)
      found.emplace_back("reconstruction", [&model, units](const Tensor& v, double /*level*/) {
        return mean_given_others(model, units.value(), v);
      });
  }
  if (real && !is_stack(model) && is_exact(model))
    found.emplace_back("map", [&](const Tensor& v, double level) { return most_probable(model, v, level); });
  return found;
}

}  // namespace

std::vector<Denoising> denoise(Model& model, const Dataset& data, const NoiseOptions& options) {
  const detail::Evaluating evaluating(model);
  const auto& layer = model.visible_layer();
  const auto methods = denoisers(model, VisibleData(model, data).batch(0, 1).values);
  const auto range = data.values.max().item<double>() - data.values.min().item<double>();
  const double peak = options.peak > 0                 ? options.peak
                      : layer.front().units.discrete() ? 1 - low_state(layer.front().units)
                                                       : range;
  std::vector<Denoising> results;
  for (const double level : options.levels) {
    auto generator = generator_for(options.seed, Stream::measuring);
    const auto errors = over_rows(model, data, [&](const Tensor& v) {
      const auto noisy = corrupt_rows(layer, v, level, generator);
      std::vector<Tensor> columns;
      for (const auto& [name, method] : methods)
        columns.push_back((method(noisy, level) - v).square().mean(1));
      return torch::stack(columns, 1);
    });
    for (int64_t i = 0; i < std::ssize(methods); ++i) {
      const auto mse = mean_of(errors.select(1, i), data.weights);
      results.push_back(
          {level,
           methods[i].first,
           mse,
           {10 * std::log10(peak * peak / mse.value), 10 / std::log(10) * mse.error / mse.value}});
    }
  }
  return results;
}

std::vector<Novelty> novelty(Model& model, const Dataset& data, const NoiseOptions& options) {
  const detail::Evaluating evaluating(model);
  const auto clean = novelty_scores(model, data);
  std::vector<Novelty> results;
  for (const double level : options.levels) {
    auto generator = generator_for(options.seed, Stream::measuring);
    const auto noisy =
        over_rows(model, data, [&](const Tensor& v) {
          return free_energy_or_bound(model, corrupt_rows(model.visible_layer(), v, level, generator));
        }).squeeze(1);
    results.push_back({level, mean_of(noisy, data.weights), mean_of(noisy - clean, data.weights)});
  }
  return results;
}

}  // namespace harmonium
