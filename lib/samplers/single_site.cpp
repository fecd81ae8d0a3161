#include "derive/flips/moves.hpp"
#include "families/registry.hpp"
#include "kernels/pairwise_sweep.hpp"
#include "model/layer.hpp"
#include "samplers/steps.hpp"
#include "util/device.hpp"
#include "util/parallel.hpp"
#include "util/upload.hpp"

namespace harmonium::detail {
namespace {

/// A new value for one unit, [rows, states], given the change in β·F of each move from `x`.
Tensor redraw(const Tensor& x, const Units& units, const Tensor& differences, Generator& generator) {
  if (units.states > 1)
    return families_on(units.support).front()->conditional({-differences}, units.states)->sample(generator);
  const auto flips = torch::rand(x.sizes(), generator, x.options()) < (-differences).sigmoid();
  return torch::where(flips, torch::rsub(x, 1 + low_state(units)), x);
}

/// A step up or down of one count, which Metropolis's rule may refuse.
Tensor restep(Derivation& derivation, const Tensor& v, const Block& unit, const Tempering& tempering,
              Generator& generator) {
  const auto x = v.narrow(1, unit.offset, 1);
  const auto uniform = [&] { return torch::rand(x.sizes(), generator, x.options()); };
  const auto change = [&](double step) {
    auto differences = tempering.scale(derivation.block_differences(v, {unit}, step).front());
    if (tempering.field.defined())
      differences = differences - step * tempering.field.narrow(1, unit.offset, 1);
    return with_step_of_measure(differences, unit.units, x, step);
  };
  const auto up = uniform() < 0.5;
  return torch::where(uniform().log() < -torch::where(up, change(1), change(-1)), x + torch::where(up, 1, -1),
                      x);
}

Tensor kept(const Chains& state, int64_t offset, const Tensor& x, const Tensor& drawn) {
  return state.held.defined() ? torch::where(state.held.narrow(1, offset, x.size(1)), x, drawn) : drawn;
}

void mixed_sweep(Derivation& derivation, Chains& state, const Tempering& tempering, Generator& generator) {
  state.v = state.v.clone();
  for (const auto& [name, units, first] : derivation.model().modelled_layer()) {
    for (auto offset = first; has_steps(units) && offset < first + units.width(); offset += units.states) {
      const Block unit{name, single(units), offset};
      const auto x = state.v.narrow(1, offset, units.states);
      if (units.counts()) {
        x.copy_(kept(state, offset, x, restep(derivation, state.v, unit, tempering, generator)));
        continue;
      }
      auto differences = tempering.scale(derivation.block_differences(state.v, {unit}).front());
      if (tempering.field.defined())
        differences =
            differences - Moves(x, units, {}).linear(tempering.field.narrow(1, offset, units.states));
      x.copy_(kept(state, offset, x, redraw(x, units, differences, generator)));
    }
  }
}

/// Draws all the units of one colour at once.
void sweep_by_colours(Derivation& derivation, const std::vector<Tensor>& colours, const Units& units,
                      Chains& state, const Tempering& tempering, Generator& generator) {
  const auto integers = state.v.options().dtype(torch::kLong);
  for (const auto& colour : colours) {
    const auto members = table_on(colour, integers);
    const auto columns =
        (members.unsqueeze(1) * units.states + torch::arange(units.states, integers)).flatten();
    const auto x = state.v.index_select(1, columns);
    auto differences = tempering.scale(derivation.flip_differences(state.v, members));
    if (tempering.field.defined())
      differences = differences - Moves(state.v, units, columns).linear(tempering.field);
    const auto drawn = redraw(x, units, differences, generator);
    state.v.index_copy_(
        1, columns,
        state.held.defined() ? torch::where(state.held.index_select(1, columns), x, drawn) : drawn);
  }
}

template <typename T>
void sweep_by_kernel(const Pairwise& pairwise, const Units& units, Chains& state, const Tempering& tempering,
                     Generator& generator) {
  const auto chains = state.v.size(0);
  const auto dense = [&](const Tensor& x) { return x.defined() ? x.expand_as(state.v).contiguous() : x; };
  const Tensor beta = tempering.scale(state.v.new_ones({chains, 1})), field = dense(tempering.field),
               held = dense(state.held);
  const auto uniform = torch::rand({chains, units.count()}, generator, state.v.options());
  const kernels::PairwiseSweep<T> sweep{units.count(),
                                        units.states,
                                        static_cast<T>(low_state(units)),
                                        pairwise.couplings.const_data_ptr<T>(),
                                        beta.const_data_ptr<T>(),
                                        uniform.const_data_ptr<T>(),
                                        field.defined() ? field.const_data_ptr<T>() : nullptr,
                                        held.defined() ? held.const_data_ptr<bool>() : nullptr,
                                        pairwise.gradient.data_ptr<T>(),
                                        state.v.data_ptr<T>()};
  in_parallel(chains, state.v.numel() * (16 + units.count() / 8),
              [&](int64_t begin, int64_t end) { kernels::pairwise_sweep(sweep, begin, end); });
}

}  // namespace

void single_site_step(Derivation& derivation, Chains& state, const Tempering& tempering,
                      Generator& generator) {
  const auto uniform = uniform_discrete_units(derivation.model().visible_layer());
  if (!uniform) return mixed_sweep(derivation, state, tempering, generator);
  const auto& units = *uniform;
  const auto states = units.states;
  state.v = state.v.clone(torch::MemoryFormat::Contiguous);
  if (const auto colours = derivation.independent_units(state.v); !colours.empty())
    return sweep_by_colours(derivation, colours, units, state, tempering, generator);
  // A quadratic's gradient can be kept up to date, at the cost of one of the matrix's rows for each unit.
  const auto pairwise = derivation.pairwise(state.v);
  if (pairwise && has_own_kernels(state.v.device())) {
    const auto sweep =
        state.v.scalar_type() == torch::kFloat ? sweep_by_kernel<float> : sweep_by_kernel<double>;
    return sweep(*pairwise, units, state, tempering, generator);
  }

  for (int64_t unit = 0; unit < units.count(); ++unit) {
    const auto x = state.v.narrow(1, unit * states, states);
    const auto couplings = pairwise ? pairwise->couplings.narrow(0, unit * states, states) : Tensor();
    const Moves moves(x, units, {});
    Tensor differences;
    if (pairwise) {
      differences = moves.linear(pairwise->gradient.narrow(1, unit * states, states))
                        .add(moves.quadratic(couplings.narrow(1, unit * states, states)), 0.5);
    } else {
      differences = derivation.flip_differences(state.v, x.new_full({1}, unit, torch::kLong));
    }
    differences = tempering.scale(differences);
    if (tempering.field.defined())
      differences = differences - moves.linear(tempering.field.narrow(1, unit * states, states));
    const auto drawn = kept(state, unit * states, x, redraw(x, units, differences, generator));
    if (pairwise) pairwise->gradient.addmm_(drawn - x, couplings);
    x.copy_(drawn);
  }
}

}  // namespace harmonium::detail
