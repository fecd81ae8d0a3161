#include "model/layer.hpp"
#include "samplers/domain_moves.hpp"
#include "samplers/steps.hpp"
#include "util/value_checks.hpp"

namespace harmonium::detail {

namespace {

Tensor trajectory(Derivation& derivation, const ChainPotential& potential, const Tempering& tempering,
                  Tensor x, const Tensor& momentum, const Tensor& step, int64_t count) {
  const CheckTiming unchecked(nullptr);  // Only the ends of a trajectory need to be valid.
  auto* path = potential.is_plain() ? derivation.admit(Quantity::score, x) : nullptr;
  if (path != nullptr) {
    const auto drift = step.expand({x.size(0), -1}), kick = tempering.scale(drift), half = 0.5 * kick;
    auto state = path->leapfrog({x, momentum, half, drift}, 1);
    if (count > 1) state = path->leapfrog({state[0], state[1], kick, drift}, count - 1);
    momentum.copy_(path->leapfrog({state[0], state[1], half, drift}, 1)[1]);
    return state[0];
  }
  momentum.addcmul_(step, potential.force(x), 0.5);
  for (int64_t i = 1; i <= count; ++i) {
    x = x.addcmul(step, momentum);
    momentum.addcmul_(step, potential.force(x), i == count ? 0.5 : 1);
  }
  return x;
}

}  // namespace

Tensor leapfrog(Derivation& derivation, const Tempering& tempering, const Tensor& x, const Tensor& momentum,
                const Tensor& step, int64_t count) {
  return trajectory(derivation, {derivation, {x}, tempering.beta}, tempering, x, momentum, step, count);
}

void hamiltonian_step(Derivation& derivation, Chains& state, const Tempering& tempering, Generator& generator,
                      int64_t leapfrog_steps, int64_t adapting_rows) {
  const ChainPotential potential(derivation, state, tempering.beta);
  const auto options = state.v.options();
  const auto uniform = [&] { return torch::rand({state.v.size(0), 1}, generator, options); };
  const auto total_energy = [&](const Tensor& x, const Tensor& momentum) {
    return potential.value(x) + 0.5 * momentum.square().sum(1, true);
  };
  // A random step length keeps trajectories from returning to where they began.
  auto step = state.step_size * (0.5 + uniform());
  if (tempering.beta.defined()) step = step * tempering.beta.rsqrt();

  // A unit that stays has steps of length zero, so its momentum never changes.
  auto stays = state.held;
  for (const auto& [name, units, offset] : derivation.model().visible_layer()) {
    if (!has_steps(units)) continue;
    stays = stays.defined() ? stays.clone() : torch::zeros_like(state.v, torch::kBool);
    stays.narrow(1, offset, units.width()).fill_(true);
  }
  if (stays.defined()) step = step * ~stays;

  auto x = potential.position(generator);
  const auto momentum = torch::randn(x.sizes(), generator, options);
  const auto before = total_energy(x, momentum);
  x = trajectory(derivation, potential, tempering, x, momentum, step, leapfrog_steps);
  // A chain that starts outside a region takes the first point inside.
  const auto after = total_energy(x, momentum), gain = before - after;
  const auto probability = torch::where(after.isfinite() & ~gain.isnan(), gain.clamp_max(0).exp(), 0);
  const auto accepted = uniform() < probability;
  state.v = torch::where(stays.defined() ? accepted & ~stays : accepted, potential.visible(x), state.v);
  state.acceptance = probability.mean();

  const double target_acceptance = leapfrog_steps == 1 ? 0.6 : 0.8;
  if (adapting_rows == 0) return;
  state.step_size =
      state.step_size * (0.2 * (probability.slice(0, 0, adapting_rows).mean() - target_acceptance)).exp();
  // On a flat circle every step is accepted, and the size would grow until no digit of an angle was left.
  if (all_units(derivation.model().modelled_layer(), is_compact)) state.step_size.clamp_max_(1);
}

}  // namespace harmonium::detail
