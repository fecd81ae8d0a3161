#include "derive/flips/moves.hpp"
#include "model/layer.hpp"
#include "samplers/steps.hpp"

namespace harmonium::detail {
namespace {

/// log q of the move that each column stands for, ∝ exp(−½β·δ·∇F), [rows, width].
Tensor log_proposals(Derivation& derivation, const Tensor& v, const Units& units, const Tensor& held,
                     const Tempering& tempering) {
  constexpr double bound = 30, never = -1e4;
  const auto gains = Moves(v, units, {}).linear(derivation.general().score(v));
  auto logits = (0.5 * tempering.scale(gains)).nan_to_num(0).clamp(-bound, bound);
  if (units.states > 1) logits = logits.masked_fill(v > 0, never);
  return (held.defined() ? logits.masked_fill(held, never) : logits).log_softmax(1);
}

}  // namespace

void gradient_step(Derivation& derivation, Chains& state, const Tempering& tempering, Generator& generator) {
  const auto units = uniform_discrete_units(derivation.model().visible_layer()).value();
  const auto energy_of = [&](const Tensor& v) {
    return tempering.scale(derivation.free_energy(v).unsqueeze(1));
  };
  auto& v = state.v;
  auto energy = energy_of(v), log_q = log_proposals(derivation, v, units, state.held, tempering);
  const auto proposals = std::lround(std::ceil(std::sqrt(units.count())));
  for (int64_t i = 0; i < proposals; ++i) {
    const auto column =
        (log_q - (-torch::rand(v.sizes(), generator, v.options()).log()).log()).argmax(1, true);
    auto back = column;
    Tensor moved;
    if (units.states > 1) {
      const auto unit = column.div(units.states, "floor");
      back = unit * units.states + v.unflatten(1, {-1, units.states}).argmax(2).gather(1, unit);
      moved = v.scatter(1, back, 0).scatter(1, column, 1);
    } else {
      moved = v.scatter(1, column, torch::rsub(v.gather(1, column), 1 + low_state(units)));
    }
    const auto new_energy = energy_of(moved),
               new_log_q = log_proposals(derivation, moved, units, state.held, tempering);
    const auto gain = energy - new_energy + new_log_q.gather(1, back) - log_q.gather(1, column);
    auto accepted = torch::rand(gain.sizes(), generator, v.options()).log() < gain;
    if (state.held.defined()) accepted &= ~state.held.gather(1, column);
    // Without a chance to stay, a flat energy would fix the parity of the number of flips.
    constexpr double laziness = 0.05;
    accepted &= torch::rand(gain.sizes(), generator, v.options()) > laziness;
    v = torch::where(accepted, moved, v);
    energy = torch::where(accepted, new_energy, energy);
    log_q = torch::where(accepted, new_log_q, log_q);
    state.acceptance = accepted.to(v.dtype()).mean();
  }
}

}  // namespace harmonium::detail
