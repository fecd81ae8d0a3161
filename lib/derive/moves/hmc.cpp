#include "derive/moves/hmc.hpp"

#include "derive/moves/domain_moves.hpp"
#include "util/value_checks.hpp"

namespace harmonium::detail {
namespace {

Tensor trajectory(Derivation& derivation, const ChainPotential& potential, const Tensor& beta, Tensor x,
                  const Tensor& momentum, const Tensor& step, int64_t count) {
  const CheckTiming unchecked(nullptr);  // Only the ends of a trajectory need to be valid.
  auto* path = potential.is_plain() ? derivation.admit(Quantity::score, x) : nullptr;
  if (path != nullptr) {
    const auto drift = step.expand({x.size(0), -1}), kick = beta.defined() ? drift * beta : drift,
               half = 0.5 * kick;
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

Tensor leapfrog(Derivation& derivation, const Tensor& beta, const Tensor& x, const Tensor& momentum,
                const Tensor& step, int64_t count) {
  return trajectory(derivation, {derivation, x, {}, beta}, beta, x, momentum, step, count);
}

HmcMove hmc_move(Derivation& derivation, const Tensor& v, const Tensor& held, const Tensor& beta,
                 const Tensor& step_size, int64_t leapfrog_steps, Generator& generator) {
  const ChainPotential potential(derivation, v, held, beta);
  const auto options = v.options();
  const auto uniform = [&] { return torch::rand({v.size(0), 1}, generator, options); };
  const auto total_energy = [&](const Tensor& x, const Tensor& momentum) {
    return potential.value(x) + 0.5 * momentum.square().sum(1, true);
  };
  // A random step length keeps trajectories from returning to where they began.
  auto step = step_size * (0.5 + uniform());
  if (beta.defined()) step = step * beta.rsqrt();

  // A unit that stays has steps of length zero, so its momentum never changes.
  auto stays = held;
  for (const auto& [name, units, offset] : derivation.model().visible_layer()) {
    if (!has_steps(units)) continue;
    stays = stays.defined() ? stays.clone() : torch::zeros_like(v, torch::kBool);
    stays.narrow(1, offset, units.width()).fill_(true);
  }
  if (stays.defined()) step = step * ~stays;

  auto x = potential.position(generator);
  const auto momentum = torch::randn(x.sizes(), generator, options);
  const auto before = total_energy(x, momentum);
  x = trajectory(derivation, potential, beta, x, momentum, step, leapfrog_steps);
  // A chain that starts outside a region takes the first point inside.
  const auto after = total_energy(x, momentum), gain = before - after;
  const auto probability = torch::where(after.isfinite() & ~gain.isnan(), gain.clamp_max(0).exp(), 0);
  const auto accepted = uniform() < probability;
  return {torch::where(stays.defined() ? accepted & ~stays : accepted, potential.visible(x), v), probability};
}

}  // namespace harmonium::detail
