#include "training/measure.hpp"

#include <torch/utils.h>

#include "harmonium/autoencoder.hpp"
#include "harmonium/sampling.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium {
namespace detail {
namespace {

/// ‖v − v̂‖², where v̂ is the autoencoder's reconstruction or, if there is none, one step of the sampler.
Loss reconstruction_error(Model& model, const Batch& batch, Generator& generator) {
  const torch::NoGradGuard no_gradients;
  Tensor rebuilt;
  try {
    rebuilt = reconstruct(model, batch.values);
  } catch (const Error&) {
    rebuilt = advance(model, {batch.values}, 1, generator).v;
  }
  const auto error = batch.mean((batch.values - rebuilt).square().sum(1));
  return {error, {{"reconstruction_error", error}}};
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

Metrics measure(Model& model, Objective& objective, const VisibleData& data, uint64_t seed, Pass pass) {
  constexpr int64_t rows_at_once = 500;
  const torch::AutoGradMode mode(pass != Pass::value);
  const bool comparable = objective.traits().sum_over_rows;
  auto generator = generator_for(seed, Stream::measuring);
  Metrics metrics;
  for (int64_t first = 0; first < data.rows(); first += rows_at_once) {
    const auto batch = data.batch(first, std::min(rows_at_once, data.rows() - first));
    const double share = static_cast<double>(batch.values.size(0)) / static_cast<double>(data.rows());
    Loss loss;
    if (comparable || pass != Pass::value) loss = objective(model, batch, generator);
    if (pass == Pass::penalised_gradient) loss.value = with_penalty(model, batch, loss.value);
    if (pass != Pass::value && loss.value.requires_grad()) (loss.value * share).backward();
    if (!comparable) loss = reconstruction_error(model, batch, generator);
    loss.terms["loss"] = loss.value;
    for (const auto& [name, value] : loss.terms) metrics[name] += share * value.item<double>();
  }
  return metrics;
}

}  // namespace detail

Metrics measure(Model& model, Objective& objective, const Dataset& data, uint64_t seed, bool backward) {
  const detail::VisibleData rows(model, data);
  objective.start(model, detail::starting_sample(rows, seed));
  return detail::measure(model, objective, rows, seed,
                         backward ? detail::Pass::gradient : detail::Pass::value);
}

}  // namespace harmonium
