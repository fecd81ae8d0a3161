#include <torch/utils.h>

#include <numbers>

#include "applications/proteins/pairs.hpp"
#include "data/coded_columns.hpp"
#include "derive/derivation.hpp"
#include "derive/parameter_copy.hpp"
#include "harmonium/derive.hpp"
#include "harmonium/sampled.hpp"
#include "harmonium/sampling.hpp"
#include "model/layer.hpp"
#include "model/modes.hpp"
#include "rows/visible_data.hpp"
#include "terminal/observer.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"

namespace harmonium {
namespace {

/// Adds the couplings of unit i with the later units, around the row `v`, to that part of J.
void add_double_moves(Model& model, const Units& units, const Tensor& v, int64_t i, const Tensor& J) {
  const auto states = units.states;
  // The first row is v, and the others have unit i moved.
  const auto rows = v.repeat({1 + states, 1});
  const auto own = rows.slice(0, 1).narrow(1, i * states, states);
  own.copy_(states > 1 ? torch::eye(states, v.options()) : 1 + detail::low_state(units) - own);
  const auto changes =
      flip_differences(model, rows, torch::arange(i + 1, units.count(), v.options().dtype(torch::kLong)));
  auto interaction = changes[0] - changes.slice(0, 1);
  if (states == 1) {
    const auto moves = 1 + detail::low_state(units) - 2 * v.flatten();
    interaction = interaction / (moves[i] * moves.slice(0, i + 1));
  }
  J[i].slice(1, i + 1).add_(interaction.unflatten(1, {-1, states}).cpu());
}

Tensor effective_couplings(Model& model, const Tensor& backgrounds, const Observer& observer) {
  const auto units = detail::uniform_discrete_units(model.visible_layer());
  if (!units || !is_exact(model))
    detail::fail(
        "couplings need an energy that is quadratic, or discrete visible units of one kind under hidden "
        "units that can be summed out");
  const auto count = units->count(), states = units->states;
  auto J = torch::zeros({count, states, count, states}, backgrounds.scalar_type());
  for (int64_t i = 0; i + 1 < count; ++i) {
    for (const auto& v : backgrounds.split(1)) add_double_moves(model, *units, v, i, J);
    observer.on_progress(1 - std::pow(1 - static_cast<double>(i + 1) / static_cast<double>(count - 1), 2));
  }
  J = (J + J.permute({2, 3, 0, 1})).div_(backgrounds.size(0));
  if (states > 1) J.sub_(J.mean(1, true)).sub_(J.mean(3, true));
  return J;
}

Tensor explicit_couplings(Model& model) {
  const auto& layer = model.visible_layer();
  const auto states = layer.front().units.states;
  if (!model.hidden_layer().empty() ||
      std::ranges::any_of(layer, [&](const Block& block) { return block.units.states != states; }))
    return {};
  const auto pairwise = detail::Derivation(model).pairwise(detail::sample_states(model, 1).v);
  if (!pairwise) return {};
  const auto count = width(layer) / states;
  const auto J = pairwise->couplings.cpu().neg_().reshape({count, states, count, states});
  J.diagonal(0, 0, 2).zero_();
  return J;
}

/// The strength κ of each pair of angles, as in κ·cos(a − b): the norm of their block of J over √2. Turning
/// angle i by π negates its (cos, sin), and so changes the slope in angle j by twice an entry of that block.
Tensor scores_of_angles(Model& model) {
  constexpr double quarter = std::numbers::pi / 2;
  const auto options = model.tensor_options();
  const auto count = width(model.visible_layer());
  auto squares = torch::zeros({count, count}, options);
  for (const auto& index : torch::arange(count, options.dtype(torch::kLong)).split(256)) {
    for (const auto& [others, own] :
         {std::pair(0.0, 0.0), {0.0, quarter}, {quarter, 0.0}, {quarter, quarter}}) {
      const auto slopes = [&](double angle) {
        return score(
            model,
            torch::full({index.size(0), count}, others, options).scatter_(1, index.unsqueeze(1), angle));
      };
      squares.index_add_(0, index, (slopes(own) - slopes(own + 2 * quarter)).square() / 4);
    }
  }
  return ((squares + squares.t()) / 4).sqrt().fill_diagonal_(0).to(torch::kCPU, torch::kDouble);
}

/// The root mean square of each pair's block of couplings, once its rows and columns are centred. For two
/// bits, that is an Ising model's J. Between columns that have an order, it has the sign of the trend.
Tensor signed_edges(Model& model, const detail::Columns& columns) {
  const detail::ScopedParameterCopy precise(model, torch::kDouble);
  const auto options = model.tensor_options();
  std::vector<Tensor> firsts, means, centrings, trends;
  for (const auto& block : model.visible_layer()) {
    const auto states = block.units.states;
    for (int64_t unit = 0; unit < block.units.count(); ++unit) {
      const bool ordered = states == 2 || columns.kind(std::ssize(means)) != detail::Columns::Kind::category;
      firsts.push_back(torch::eye(states, options)[0]);
      means.push_back(torch::full({1, states}, 1.0 / static_cast<double>(states), options));
      centrings.push_back(torch::eye(states, options) - means.back());
      trends.push_back(torch::arange(states, options) * static_cast<int>(ordered));
    }
  }
  const auto mean = torch::block_diag(means), centring = torch::block_diag(centrings),
             trend = torch::block_diag(trends), inside = 1.0 * (mean.t().mm(mean) > 0);
  // Row k has state k on, and every other unit in its first state.
  const auto moved = torch::cat(firsts) * (1 - inside) + torch::eye(inside.size(0), options);
  const auto changes = -flip_differences(model, moved) * (1 - inside);
  const auto J = centring.mm(changes).mm(centring);
  const auto sizes = mean.mm(J.square()).mm(mean.t()).sqrt();
  constexpr double rounding = 1e-10;
  return (torch::where(trend.mm(J).mm(trend.t()) < 0, -sizes, sizes) * (sizes > rounding) + 0.0).cpu();
}

void require_room_for_pairs(const Model& model) {
  const auto side = static_cast<double>(width(model.visible_layer()));
  detail::require_memory(3 * side * side * static_cast<double>(model.tensor_options().dtype().itemsize()),
                         "the couplings of all pairs", "use a model with fewer visible units");
}

}  // namespace

Tensor couplings(Model& model, const Tensor& backgrounds, const Observer& observer) {
  const torch::NoGradGuard no_gradients;
  const detail::Evaluating evaluating(model);
  require_room_for_pairs(model);
  if (auto J = explicit_couplings(model); J.defined()) return J;
  if (!backgrounds.defined() || backgrounds.numel() == 0)
    detail::fail("this model's couplings depend on the other units; give rows as backgrounds");
  return effective_couplings(model, backgrounds, detail::completed(observer));
}

Tensor pair_scores(const Tensor& couplings) {
  const auto count = couplings.size(0);
  if (couplings.size(1) == 1) return couplings.reshape({count, count}).to(torch::kDouble) + 0.0;
  const auto norms = torch::linalg_vector_norm(couplings, 2, std::vector<int64_t>{1, 3}).to(torch::kDouble);
  const auto means = norms.sum(1) / std::max<int64_t>(1, count - 1);
  return (norms - (means.outer(means) / means.mean()).nan_to_num(0)).fill_diagonal_(0);
}

bool detail::is_network_of_table(const SavedModel& saved) {
  const auto defaults = saved.model->training_defaults({});
  return defaults.reads_tables && !defaults.keeps_numbers && saved.model->hidden_layer().empty() &&
         Columns::of(saved.preprocessing).has_value();
}

Tensor detail::scores_of(const SavedModel& saved, const Dataset& rows, const Observer& observer) {
  auto& model = *saved.model;
  require_room_for_pairs(model);
  const torch::NoGradGuard no_gradients;
  if (const auto columns = Columns::of(saved.preprocessing); columns && is_network_of_table(saved))
    return signed_edges(model, *columns);
  if (all_units(model.visible_layer(), is_angle) && model.hidden_layer().empty())
    return scores_of_angles(model);
  if (const auto J = explicit_couplings(model); J.defined()) return pair_scores(J);
  // The cost is that of width² free energies for each background.
  const auto side = width(model.visible_layer());
  const auto count = std::clamp<int64_t>(10'000'000 / (side * side), 1, 20);
  auto generator = make_generator(0);
  const auto& sites = saved.preprocessing.origin().sites;
  const auto backgrounds = rows.rows() > 0
                               ? VisibleData(model, rows, /*allow_holes=*/true).draw(count, generator)
                           : sites ? reference_row(model, *sites)
                                   : advance(model, {sample_states(model, count).v}, 200, generator).v;
  return pair_scores(couplings(model, backgrounds, observer));
}

}  // namespace harmonium
