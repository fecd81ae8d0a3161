#include "training/measure.hpp"

#include <torch/utils.h>

#include "derive/energy_structure.hpp"
#include "harmonium/autoencoder.hpp"
#include "harmonium/sampling.hpp"
#include "model/modes.hpp"
#include "ranks/sharing.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"
#include "util/text.hpp"

namespace harmonium {
namespace detail {
namespace {

/// ‖v − v̂‖², where v̂ is the autoencoder's reconstruction or, if there is none, one step of the sampler.
Loss reconstruction_error(Model& model, const Batch& batch, SamplerOptions sampler, Generator& generator) {
  const torch::NoGradGuard no_gradients;
  sampler.temperatures = 1;
  Tensor rebuilt;
  try {
    rebuilt = reconstruct(model, batch.values);
  } catch (const Error&) {
    rebuilt = advance(model, {batch.values}, 1, generator, sampler).v;
  }
  const auto error = batch.mean((batch.values - rebuilt).square().sum(1));
  return {error, {{"reconstruction_error", error}}};
}

Metrics summed_over_ranks(const Metrics& own) {
  if (ranks::count() == 1) return own;
  std::string lines;
  for (const auto& [name, value] : own) lines += fmt::format("{} {}\n", value, name);
  Metrics total;
  for (const auto& text : ranks::transport().gather(lines)) {
    for (const auto line : split(text, '\n')) {
      const auto space = line.find(' ');
      if (!line.empty())
        total[std::string(line.substr(space + 1))] += parse<double>(line.substr(0, space)).value();
    }
  }
  return total;
}

}  // namespace

Batch starting_sample(const VisibleData& data, uint64_t seed) {
  constexpr int64_t rows = 5000;
  const auto sample = data.sample(rows, generator_for(seed, Stream::sample_rows));
  return sample.batch(0, sample.rows());
}

Tensor with_penalty(Model& model, const Batch& batch, const Tensor& loss) {
  const auto penalty = model.penalty(batch);
  if (penalty.defined() && penalty.numel() != 1)
    fail("the model's penalty has shape {}; reduce it to a scalar", penalty.sizes().vec());
  return penalty.defined() ? loss + penalty.sum() : loss;
}

Metrics measure(Model& model, Objective& objective, const VisibleData& data, uint64_t seed, Pass pass,
                int64_t most_rows_at_once) {
  const torch::AutoGradMode mode(pass != Pass::value);
  std::optional<Evaluating> evaluating;
  if (pass == Pass::value) evaluating.emplace(model);
  const auto rows_at_once = affordable_batch(model, most_rows_at_once);
  const bool comparable = objective.traits().sum_over_rows;
  Metrics metrics;
  const auto add_rows = [&](int64_t first) {
    auto generator = generator_for(seed, Stream::measuring, first);
    // L-BFGS needs the same dropout at each evaluation.
    const auto noise = derive_seed(seed, Stream::measuring, first);
    const FixedDraws same_noise(noise);
    const auto batch = data.batch(first, std::min(rows_at_once, data.rows() - first));
    const double share = static_cast<double>(batch.values.size(0)) / static_cast<double>(data.rows());
    Loss loss;
    if (comparable || pass != Pass::value) loss = objective(model, batch, generator);
    if (pass == Pass::penalised_gradient) loss.value = with_penalty(model, batch, loss.value);
    if (pass != Pass::value && loss.value.requires_grad()) (loss.value * share).backward();
    if (!comparable) loss = reconstruction_error(model, batch, objective.traits().sampler, generator);
    loss.terms["loss"] = loss.value;
    for (const auto& [name, value] : loss.terms) metrics[name] += share * value.item<double>();
  };
  ranks::together([&] {
    for (int64_t first = ranks::rank() * rows_at_once; first < data.rows();
         first += ranks::count() * rows_at_once)
      add_rows(first);
  });
  return summed_over_ranks(metrics);
}

Tensor row_losses(Model& model, Objective& objective, const VisibleData& data, uint64_t seed) {
  const Differentiating enabled;
  std::vector<Tensor> parts;
  for (const auto& rows : torch::arange(data.rows()).split(affordable_batch(model, 2000))) {
    auto generator = generator_for(seed, Stream::measuring, rows[0].item<int64_t>());
    const auto v = data.batch(rows).values, weights = variable(v.new_ones({rows.size(0)}));
    const auto loss = objective(model, {v, weights}, generator).value;
    parts.push_back(derivative(loss * rows.size(0), weights, false).to(torch::kCPU, torch::kDouble));
    if (!(std::abs(parts.back().mean().item<double>() - loss.item<double>()) <=
          1e-3 * parts.back().abs().mean().item<double>()))
      fail("the objective is no weighted mean over the rows; let it take its mean with Batch::mean");
  }
  return torch::cat(parts);
}

Metrics start_and_measure(Model& model, Objective& objective, const Dataset& data, uint64_t seed, Pass pass) {
  const VisibleData rows(model, data);
  objective.start(model, starting_sample(rows, seed));
  return measure(model, objective, rows, seed, pass);
}

}  // namespace detail

Metrics measure(Model& model, Objective& objective, const Dataset& data, uint64_t seed) {
  return detail::start_and_measure(model, objective, data, seed, detail::Pass::value);
}

}  // namespace harmonium
