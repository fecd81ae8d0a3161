#include "derive/moves/domain_moves.hpp"
#include "samplers/steps.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {

void require_langevin_options(const Layer& layer, const SamplerOptions& options) {
  if (options.method != "langevin") {
    if (options.noise || options.clamp || options.step_size != SamplerOptions().step_size)
      fail("a step size, a noise and a clamp belong to Langevin dynamics; choose the sampler langevin");
    return;
  }
  if (!(options.step_size > 0) || !(options.noise.value_or(0) >= 0))
    fail("Langevin dynamics needs a positive step size, and a noise of 0 or more");
  if (any_units(layer, is_region))
    fail("only a Metropolis test keeps chains inside a region; choose mala or hmc");
  if (!options.clamp) return;
  if (any_units(layer, has_domain)) fail("units on a domain keep to it by themselves; leave out the clamp");
  const auto [low, high] = *options.clamp;
  if (!(low < high) || !std::isfinite(high - low))
    fail("the clamp runs from {} to {}; give two finite numbers, the lower one first", low, high);
  for (const auto& block : layer) {
    if (!to_line(block.units, torch::tensor({low, high}, torch::kDouble)).isfinite().all().item<bool>())
      fail("the clamp from {} to {} reaches outside the {} block '{}'; narrow it", low, high,
           block.units.support, block.name);
  }
}

void langevin_step(Derivation& derivation, Chains& state, const Tempering& tempering, Generator& generator,
                   const SamplerOptions& options) {
  const ChainPotential potential(derivation, state.v, state.held, tempering.beta);
  const auto x = potential.position(generator);
  const auto noise = torch::randn(x.sizes(), generator, x.options());
  auto v = potential.visible(x.add(potential.force(x), options.step_size)
                                 .add_(noise, options.noise.value_or(std::sqrt(2 * options.step_size))));
  if (options.clamp) v.clamp_(options.clamp->first, options.clamp->second);
  state.v = state.held.defined() ? torch::where(state.held, state.v, v) : v;
}

}  // namespace harmonium::detail
