#include "derive/moves/hmc.hpp"
#include "model/layer.hpp"
#include "samplers/steps.hpp"

namespace harmonium::detail {

void hamiltonian_step(Derivation& derivation, Chains& state, const Tempering& tempering, Generator& generator,
                      int64_t leapfrog_steps, int64_t adapting_rows) {
  const auto [v, probability] =
      hmc_move(derivation, state.v, state.held, tempering.beta, state.step_size, leapfrog_steps, generator);
  state.v = v;
  state.acceptance = probability.mean();

  const double target_acceptance = leapfrog_steps == 1 ? 0.6 : 0.8;
  if (adapting_rows == 0) return;
  state.step_size =
      state.step_size * (0.2 * (probability.slice(0, 0, adapting_rows).mean() - target_acceptance)).exp();
  // On a flat circle every step is accepted, and the size would grow until no digit of an angle was left.
  if (all_units(derivation.model().modelled_layer(), is_compact)) state.step_size.clamp_max_(1);
}

}  // namespace harmonium::detail
