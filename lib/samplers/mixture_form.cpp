#include "samplers/mixture_form.hpp"

#include <torch/utils.h>

#include <numbers>
#include <numeric>

#include "analysis/trace.hpp"
#include "derive/derivation.hpp"
#include "derive/parameter_copy.hpp"
#include "derive/stack.hpp"
#include "kernels/mixture.hpp"
#include "model/layer.hpp"
#include "model/modes.hpp"
#include "samplers/mixtures.hpp"
#include "util/fail.hpp"
#include "util/parallel.hpp"

namespace harmonium {
namespace detail {
namespace {

/// Where the two kinds of unit lie in v.
struct MixtureColumns {
  explicit MixtureColumns(const Layer& visible) {
    Index of_reals, of_states, firsts{0};
    for (const auto& [name, units, offset] : visible) {
      const bool real = detail::is_real(units);
      for (int64_t column = 0; column < units.width(); ++column)
        (real ? of_reals : of_states).push_back(offset + column);
      for (int64_t unit = 0; !real && unit < units.count(); ++unit)
        firsts.push_back(firsts.back() + units.states);
    }
    reals = torch::tensor(of_reals, torch::kLong);
    states = torch::tensor(of_states, torch::kLong);
    first_state = torch::tensor(firsts, torch::kLong);
  }

  Tensor reals, states, first_state;
};

/// The columns of each category, from a last axis of all states.
std::vector<Tensor> by_category(const Tensor& states, const Tensor& first_state) {
  const auto sizes = first_state.diff();
  return states.split_with_sizes({sizes.const_data_ptr<int64_t>(), static_cast<size_t>(sizes.numel())}, -1);
}

/// Given h, the energy must be a quadratic in the real units plus a term for each category.
bool is_mixture(Derivation& derivation) {
  const auto& model = derivation.model();
  const auto& analysis = derivation.analysis();
  const auto& visible = model.visible_layer();
  if (analysis.structure.unsettled || analysis.random || analysis.probe_type != torch::kDouble ||
      !derivation.score_fault().empty())
    return false;
  const auto record = tracked_record(derivation.energy(), analysis.distinct_rows);
  const auto trace = trace_units(Provenance(record, record), Provenance::fixed, visible, Side::visible,
                                 /*reals_as_one=*/true);
  for (size_t i = 0; i < visible.size(); ++i) {
    if (detail::is_real(visible[i].units) && (trace.degrees[i] < 0 || trace.degrees[i] > 2)) return false;
  }
  return !trace.coupling;
}

/// From −E(v, k) of each component k at a few states, which fix a quadratic and a sum over categories.
MixtureForm read_form(Derivation& derivation) {
  auto& model = derivation.model();
  const MixtureColumns columns(model.visible_layer());
  const auto reals = columns.reals.numel(), total = width(model.visible_layer());
  const auto firsts = columns.states.take(columns.first_state.slice(0, 0, -1));
  const auto origin = torch::zeros({1, total}, torch::kDouble).index_fill_(1, firsts, 1);
  const auto at_once = affordable_batch(model, 4096);
  const auto minus_energies = [&](const Tensor& steps) {
    std::vector parts{torch::empty({0, width(model.hidden_layer())}, torch::kDouble)};
    for (int64_t first = 0; first < steps.size(0); first += at_once) {
      const auto v = (origin + steps.slice(0, first, first + at_once)).to(model.tensor_options());
      const auto [rest, natural] = derivation.marginal(v);
      parts.push_back((natural[0][0] - rest.reshape({-1, 1})).expand({v.size(0), -1}).cpu());
    }
    return torch::cat(parts).t();
  };
  const auto along = [&](const Tensor& index) {
    return (index.unsqueeze(1) == torch::arange(total)).to(torch::kDouble);
  };
  const auto at_origin = minus_energies(0 * origin);
  const auto gains = [&](const Tensor& steps) { return minus_energies(steps) - at_origin; };

  MixtureForm form{at_origin.squeeze(1), {}, {}, {}, columns.first_state};
  form.log_probabilities =
      gains(along(columns.states) - along(firsts.take(torch::repeat_interleave(form.first_state.diff()))))
          .contiguous();
  for (const auto& logits : by_category(form.log_probabilities, form.first_state)) {
    const auto log_sum = logits.logsumexp(1, true);
    logits.sub_(log_sum);
    form.log_weights = form.log_weights + log_sum.squeeze(1);
  }

  // The gain of a step δ is δ·field − ½δ′Pδ.
  const auto axes = along(columns.reals), pairs = torch::triu_indices(reals, reals);
  const auto single = gains(axes);
  const auto entries = single.index_select(1, pairs[0]) + single.index_select(1, pairs[1]) -
                       gains(axes.index_select(0, pairs[0]) + axes.index_select(0, pairs[1]));
  auto precision = torch::zeros({entries.size(0), reals, reals}, torch::kDouble);
  precision.index_put_({torch::indexing::Slice(), pairs[1], pairs[0]}, entries);
  const auto field = (single + precision.diagonal(0, 1, 2) / 2).unsqueeze(2);
  const auto [root, faults] = torch::linalg_cholesky_ex(precision);
  if (faults.any().item<bool>())
    fail("the density cannot be normalised, since the precision of a component is not positive definite");
  form.covariances = torch::cholesky_inverse(root);
  form.means = form.covariances.bmm(field).squeeze(2);
  form.log_weights = form.log_weights + (form.means * field.squeeze(2)).sum(1) / 2 -
                     root.diagonal(0, 1, 2).log().sum(1) +
                     static_cast<double>(reals) * std::log(2 * std::numbers::pi) / 2;
  return form;
}

}  // namespace

bool has_mixture_form(Model& model) {
  if (is_stack(model) || model.context_width() > 0) return false;
  const auto& hidden = model.hidden_layer();
  const auto is_one_hot = [](const Units& units) {
    return units.states > 1 && choices(units) == units.states;
  };
  if (hidden.size() != 1 || hidden.front().units.count() != 1 || !is_one_hot(hidden.front().units) ||
      !std::ranges::all_of(model.visible_layer(), [&](const Block& block) {
        return detail::is_real(block.units) || is_one_hot(block.units);
      }))
    return false;
  const Inspecting inspecting;
  Derivation derivation(model);
  auto& known = derivation.analysis().is_mixture;
  if (!known) known = is_mixture(derivation);
  return *known;
}

Tensor component_means(const MixtureForm& form, const Layer& visible) {
  const MixtureColumns columns(visible);
  return torch::empty({form.means.size(0), width(visible)}, torch::kDouble)
      .index_copy_(1, columns.reals, form.means)
      .index_copy_(1, columns.states, form.log_probabilities.exp());
}

Tensor conditioned(const MixtureForm& form, const Layer& visible, const Tensor& v, int64_t draws,
                   Generator& generator) {
  const MixtureColumns columns(visible);
  const auto given = form.given(MixtureCells(visible, v), draws, /*with_means=*/true, generator);
  const auto states = torch::zeros({1 + draws, v.size(0), columns.states.numel()}, torch::kDouble);
  states[0] = given.mean_states;
  const auto drawn = by_category(states.slice(0, 1), form.first_state);
  for (size_t i = 0; const auto& logits : by_category(form.log_probabilities, form.first_state))
    drawn[i++].scatter_(2, draw_index(logits.index({given.components}), generator).unsqueeze(2), 1);
  auto all = torch::empty({1 + draws, v.size(0), v.size(1)}, torch::kDouble);
  all.index_copy_(2, columns.states, states)
      .index_copy_(2, columns.reals, torch::cat({given.mean_x.unsqueeze(0), given.x}));
  return torch::where(v.isnan(), all.to(v.options()), v);
}

}  // namespace detail

MixtureCells::MixtureCells(const Layer& visible, const Tensor& v) {
  const detail::MixtureColumns columns(visible);
  const auto values = v.detach().cpu();
  x = values.index_select(1, columns.reals).to(torch::kDouble).contiguous();
  codes = torch::empty({v.size(0), columns.first_state.numel() - 1}, torch::kLong);
  for (int64_t i = 0;
       const auto& unit : detail::by_category(values.index_select(1, columns.states), columns.first_state))
    codes.select(1, i++).copy_(unit.argmax(1).masked_fill(unit.isnan().any(1), -1));
  const auto holes = x.isnan();
  const auto pattern = [&, reals = x.size(1), first = static_cast<const char*>(holes.const_data_ptr())](
                           int64_t row) { return std::string_view(first + row * reals, reals); };
  std::vector<int64_t> rows(v.size(0));
  std::iota(rows.begin(), rows.end(), 0);
  std::ranges::stable_sort(rows, {}, pattern);
  order = torch::tensor(rows, torch::kLong);
}

MixtureForm MixtureForm::select(const Tensor& components) const {
  const auto of = [&](const Tensor& all) { return all.index_select(0, components); };
  return {of(log_weights), of(log_probabilities), of(means), of(covariances), first_state};
}

MixtureForm::Given MixtureForm::given(const MixtureCells& cells, int64_t draws, bool with_means,
                                      Generator& generator) const {
  constexpr auto block = kernels::component_block;
  const auto count = log_weights.size(0), rows = cells.x.size(0), reals = cells.x.size(1);
  const auto padded = select(torch::arange((count + block - 1) / block * block) % count);
  padded.log_weights.slice(0, count).fill_(-INFINITY);
  const auto by_lanes = [](const Tensor& part) { return part.movedim(0, -1).contiguous(); };
  const std::array arrays{padded.log_weights,
                          by_lanes(padded.log_probabilities),
                          by_lanes(padded.log_probabilities.exp()),
                          by_lanes(padded.means),
                          by_lanes(padded.covariances),
                          torch::linalg_cholesky(padded.covariances).contiguous()};
  const auto numbers = [](const Tensor& array) {
    return array.defined() ? array.data_ptr<double>() : nullptr;
  };
  const kernels::MixtureArrays mixture{arrays[0].size(0),   reals,
                                       cells.codes.size(1), first_state.const_data_ptr<int64_t>(),
                                       numbers(arrays[0]),  numbers(arrays[1]),
                                       numbers(arrays[2]),  numbers(arrays[3]),
                                       numbers(arrays[4]),  numbers(arrays[5])};

  const auto uniform = torch::rand({draws, rows}, generator, torch::kFloat),
             normal = torch::randn({draws, rows, reals}, generator, torch::kFloat);
  Given result{torch::empty({rows}, torch::kDouble), with_means ? cells.x.clone() : Tensor(),
               with_means ? torch::zeros({rows, log_probabilities.size(1)}, torch::kDouble) : Tensor(),
               cells.x.repeat({draws, 1, 1}), torch::empty({draws, rows}, torch::kLong)};
  const kernels::MixtureRows work{rows,
                                  draws,
                                  with_means,
                                  cells.order.const_data_ptr<int64_t>(),
                                  numbers(cells.x),
                                  cells.codes.const_data_ptr<int64_t>(),
                                  uniform.const_data_ptr<float>(),
                                  normal.const_data_ptr<float>(),
                                  numbers(result.log_mass),
                                  numbers(result.mean_x),
                                  numbers(result.mean_states),
                                  numbers(result.x),
                                  result.components.data_ptr<int64_t>()};
  detail::in_parallel(rows, rows * count * (8 + reals * reals), [&](int64_t begin, int64_t end) {
    kernels::condition_mixture(mixture, work, begin, end);
  });
  return result;
}

std::optional<MixtureForm> mixture_form(Model& model) {
  const torch::NoGradGuard no_gradients;
  const detail::Evaluating evaluating(model);
  if (!detail::has_mixture_form(model)) return std::nullopt;
  // A narrow component's precision is a small difference of large energies.
  const detail::ScopedParameterCopy precise(model, torch::kDouble);
  detail::Derivation derivation(model);
  return detail::read_form(derivation);
}

}  // namespace harmonium
