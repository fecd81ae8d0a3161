#include "harmonium/sampling.hpp"

#include <torch/utils.h>

#include "model/layer.hpp"
#include "samplers/transitions.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium {
namespace {

using detail::Derivation;
using detail::fail;

std::string choose_method(const Derivation& derivation, const SamplerOptions& options) {
  if (options.leapfrog_steps < 1 || options.temperatures < 1 || !(options.least_beta > 0) ||
      options.least_beta > 1) {
    fail("a sampler needs at least 1 leapfrog step and 1 temperature, and a least β above 0 and at most 1");
  }
  const auto& layer = derivation.model().visible_layer();
  std::vector<std::string> suitable;
  if (!derivation.analysis().visible.empty()) suitable.emplace_back("gibbs");
  if (detail::uniform_discrete_units(layer)) suitable.emplace_back("single-site");
  if (std::ranges::none_of(layer, [](const Block& block) { return block.units.discrete(); })) {
    suitable.insert(suitable.end(), {"hmc", "mala"});
  }
  if (suitable.empty())
    fail("no sampler suits visible blocks of mixed kinds when {}", derivation.analysis().visible_obstacle);
  if (options.method == "auto") return suitable.front();
  if (std::ranges::find(suitable, options.method) == suitable.end()) {
    fail("sampler '{}' is not one that suits this model; choose from {}", options.method,
         fmt::join(suitable, ", "));
  }
  return options.method;
}

/// Offers a swap between each pair of neighbouring temperatures, from the hottest down, so that a state can
/// reach the cold end in one step. `v` is [temperatures, chains, width] and `potential` [temperatures,
/// chains].
void swap_neighbours(const Tensor& v, const Tensor& potential, const Tensor& betas, Generator& generator) {
  for (int64_t t = betas.size(0) - 2; t >= 0; --t) {
    const auto log_ratio = (betas[t] - betas[t + 1]) * (potential[t] - potential[t + 1]);
    const auto swaps = torch::rand(log_ratio.sizes(), generator, v.options()).log() < log_ratio;
    const auto states = v.narrow(0, t, 2);
    const auto potentials = potential.narrow(0, t, 2);
    states.copy_(torch::where(swaps.unsqueeze(1), states.flip(0), states));
    potentials.copy_(torch::where(swaps, potentials.flip(0), potentials));
  }
}

}  // namespace

std::string sampler_method(Model& model, const SamplerOptions& options) {
  return choose_method(Derivation(model), options);
}

Chains advance(Model& model, Chains chains, int64_t steps, Generator& generator,
               const SamplerOptions& options) {
  const torch::NoGradGuard no_gradients;
  detail::require_layer(model, model.visible_layer(), chains.v, "the chains' v");
  Derivation derivation(model);
  const auto method = choose_method(derivation, options);
  if (!chains.step_size.defined()) chains.step_size = torch::full({}, 0.05, chains.v.options());
  auto local = detail::generator_on(chains.v.device(), generator);
  Tensor h;  // of the last Gibbs step
  const auto move = [&](const Tensor& beta) {
    if (method == "gibbs") {
      h = detail::gibbs_step(derivation, chains, beta, local);
    } else if (method == "single-site") {
      detail::single_site_step(derivation, chains, {beta}, local);
    } else {
      detail::hamiltonian_step(derivation, chains, {beta}, local,
                               method == "mala" ? 1 : options.leapfrog_steps,
                               options.adapt ? chains.v.size(0) : 0);
    }
  };
  if (options.temperatures == 1) {
    for (int64_t step = 0; step < steps; ++step) move({});
    return chains;
  }

  const auto count = chains.v.size(0);
  const auto levels = options.temperatures;
  if (!chains.replicas.defined()) chains.replicas = chains.v.repeat({levels - 1, 1});
  if (chains.replicas.size(0) != (levels - 1) * count) {
    fail(
        "the chains' replicas belong to another number of chains or temperatures; clear them to start "
        "afresh");
  }
  const auto betas = torch::linspace(0, std::log(options.least_beta), levels, chains.v.options()).exp();
  const auto beta = betas.repeat_interleave(count).unsqueeze(1);
  chains.v = torch::cat({chains.v, chains.replicas});
  for (int64_t step = 0; step < steps; ++step) {
    move(beta);
    const auto potential =
        (h.defined() ? derivation.energy()(chains.v, detail::split_blocks(model.hidden_layer(), h))
                     : derivation.free_energy(chains.v))
            .clone();
    swap_neighbours(chains.v.unflatten(0, {levels, count}), potential.view({levels, count}), betas, local);
  }
  chains.replicas = chains.v.slice(0, count);
  chains.v = chains.v.slice(0, 0, count);
  return chains;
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
