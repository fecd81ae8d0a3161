#include "harmonium/sampling.hpp"

#include <torch/utils.h>

#include "model/layer.hpp"
#include "samplers/transition.hpp"
#include "util/fail.hpp"

namespace harmonium {

using detail::Derivation;
using detail::fail;

std::string sampler_method(Model& model, const SamplerOptions& options) {
  return detail::Transition(model, options).method();
}

Chains advance(Model& model, Chains chains, int64_t steps, Generator& generator,
               const SamplerOptions& options) {
  const torch::NoGradGuard no_gradients;
  return detail::Transition(model, options).run(std::move(chains), steps, generator);
}

Chains start_chains(Model& model, int64_t count, Generator& generator) {
  if (count < 1) fail("there must be at least 1 chain, not {}", count);
  const torch::NoGradGuard no_gradients;
  Derivation derivation(model);
  const auto options = model.tensor_options();
  const auto& hidden = model.hidden_layer();
  if (derivation.analysis().visible.empty() ||
      !std::ranges::all_of(hidden, [](const Block& block) { return block.units.discrete(); })) {
    return {detail::random_states(model.visible_layer(), count, options, generator)};
  }
  // Going through the hidden units puts continuous chains where the model's modes are, at its own scale.
  return {
      derivation.visible_given(detail::random_states(hidden, count, options, generator)).sample(generator)};
}

}  // namespace harmonium
