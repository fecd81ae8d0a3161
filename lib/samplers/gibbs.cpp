#include "derive/moves.hpp"
#include "families/registry.hpp"
#include "model/layer.hpp"
#include "samplers/transitions.hpp"

namespace harmonium::detail {
namespace {

/// A new value for one unit, [rows, states], given the change in β·F of each move from `x`.
Tensor redraw(const Tensor& x, const Units& units, const Tensor& differences, Generator& generator) {
  if (units.states > 1)
    return families_on(units.support).front()->conditional({-differences}, units.states)->sample(generator);
  const auto flips = torch::rand(x.sizes(), generator, x.options()) < (-differences).sigmoid();
  return torch::where(flips, torch::rsub(x, 1 + low_state(units)), x);
}

}  // namespace

Tensor gibbs_step(Derivation& derivation, Chains& state, const Tensor& beta, Generator& generator) {
  const auto& hidden = derivation.model().hidden_layer();
  auto h =
      hidden.empty() ? state.v.narrow(1, 0, 0) : derivation.hidden_given(state.v, beta).sample(generator);
  state.v = derivation.visible_given(h, beta).sample(generator);
  return h;
}

void single_site_step(Derivation& derivation, Chains& state, const Tempering& tempering,
                      Generator& generator) {
  const auto units = uniform_discrete_units(derivation.model().visible_layer()).value();
  const auto states = units.states;
  state.v = state.v.clone();
  // A quadratic's gradient can be kept up to date, at the cost of one of the matrix's rows for each unit.
  const auto pairwise = derivation.pairwise(state.v);
  const auto base_field =
      tempering.base != nullptr ? tempering.base->field() * (1 - tempering.beta) : Tensor();

  for (int64_t unit = 0; unit < units.count(); ++unit) {
    const auto x = state.v.narrow(1, unit * states, states);
    const auto couplings = pairwise ? pairwise->couplings.narrow(0, unit * states, states) : Tensor();
    const Moves moves(x, units, {});
    Tensor differences;
    if (pairwise) {
      differences = moves.linear(pairwise->gradient.narrow(1, unit * states, states))
                        .add(moves.quadratic(couplings.narrow(1, unit * states, states)), 0.5);
    } else {
      differences = derivation.flip_differences(state.v, torch::full({1}, unit, torch::kLong));
    }
    differences = tempering.scale(differences);
    if (base_field.defined())
      differences = differences - moves.linear(base_field.narrow(1, unit * states, states));
    const auto drawn = redraw(x, units, differences, generator);
    if (pairwise) pairwise->gradient.addmm_(drawn - x, couplings);
    x.copy_(drawn);
  }
}

}  // namespace harmonium::detail
