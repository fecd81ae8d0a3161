#include "harmonium/sampling.hpp"

#include <torch/utils.h>

#include "model/layer.hpp"
#include "samplers/transition.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"
#include "util/text.hpp"

namespace harmonium {

using detail::Derivation;
using detail::fail;

SamplerOptions SamplerOptions::from(const Options& options) {
  SamplerOptions sampler;
  sampler.method = options.text("sampler", sampler.method);
  sampler.leapfrog_steps = options.size("leapfrog", sampler.leapfrog_steps);
  sampler.temperatures = options.size("temperatures", sampler.temperatures);
  sampler.least_beta = options.number("least_beta", sampler.least_beta);
  if (sampler.method != "langevin") {
    for (const auto* name : {"step_size", "noise", "clamp"}) {
      if (options.has(name))
        fail("option '{}' belongs to Langevin dynamics; add the option sampler=langevin", name);
    }
    return sampler;
  }
  sampler.step_size = options.number("step_size", sampler.step_size);
  sampler.noise = options.number("noise", std::sqrt(2 * std::max(sampler.step_size, 0.0)));
  if (const auto range = options.text("clamp", "none"); range != "none") {
    const auto ends = detail::split(range, ',');
    const auto low = detail::parse<double>(detail::trim(ends.front())),
               high = detail::parse<double>(detail::trim(ends.back()));
    if (ends.size() != 2 || !low || !high)
      fail("option 'clamp' is '{}', but takes two numbers, such as 0,1", range);
    sampler.clamp = {*low, *high};
  }
  return sampler;
}

std::string sampler_method(Model& model, const SamplerOptions& options) {
  return detail::Transition(model, options).method();
}

Chains advance(Model& model, Chains chains, int64_t steps, Generator& generator,
               const SamplerOptions& options) {
  const torch::NoGradGuard no_gradients;
  return detail::Transition(model, options).run(std::move(chains), steps, generator);
}

Chains start_chains(Model& model, int64_t count, Generator& generator, const SamplerOptions& options) {
  if (count < 1) fail("there must be at least 1 chain, not {}", count);
  const torch::NoGradGuard no_gradients;
  Derivation derivation(model);
  const auto type = model.tensor_options();
  if (options.clamp) {
    return {torch::empty({count, width(model.visible_layer())}, type)
                .uniform_(options.clamp->first, options.clamp->second,
                          detail::generator_on(type.device(), generator))};
  }
  const auto& hidden = model.hidden_layer();
  if (derivation.analysis().visible.empty() ||
      !std::ranges::all_of(hidden, [](const Block& block) { return block.units.discrete(); })) {
    return {detail::random_states(model.visible_layer(), count, type, generator)};
  }
  // Going through the hidden units puts continuous chains where the model's modes are, at its own scale.
  return {derivation.visible_given(detail::random_states(hidden, count, type, generator)).sample(generator)};
}

}  // namespace harmonium
