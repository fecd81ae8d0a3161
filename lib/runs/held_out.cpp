#include "runs/held_out.hpp"

#include <torch/utils.h>

#include <numbers>

#include "derive/enumerate.hpp"
#include "derive/stack.hpp"
#include "evaluation/annealing.hpp"
#include "evaluation/rows.hpp"
#include "harmonium/conditioning.hpp"
#include "harmonium/distribution.hpp"
#include "harmonium/registry.hpp"
#include "harmonium/sampled.hpp"
#include "model/layer.hpp"
#include "model/modes.hpp"
#include "ranks/sharing.hpp"
#include "rows/chunks.hpp"
#include "runs/measurements.hpp"
#include "runs/questions/asking.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

Dataset spread_rows(const Dataset& data, int64_t most) {
  if (data.rows() <= most) return data;
  return data.select((torch::arange(most) * data.rows()).div(most, "floor"));
}

/// Validation rows made whole. A row with holes gets several fillings from its columns' own distributions q,
/// and log p(observed) is bounded below by log mean p(filled)/q(filling).
class WholeRows {
 public:
  explicit WholeRows(const RunInputs& inputs) : rows(inputs.validation), weights_(rows.weights) {
    if (!has_holes(rows)) return;
    constexpr int64_t most_rows = 1000;
    rows = spread_rows(rows, most_rows);
    weights_ = std::exchange(rows.weights, {});
    fillings_ = 64;
    rows = rows.select(torch::arange(rows.rows()).repeat({fillings_}));
    rows.values = rows.values.to(torch::kDouble);
    log_q_ = torch::zeros({rows.rows()}, torch::kDouble);
    auto generator = generator_for(inputs.spec.training.seed, Stream::measuring);
    for (int64_t column = 0; column < rows.values.size(1); ++column) {
      const auto known = inputs.data.values.select(1, column).to(torch::kDouble);
      fill(column, unit_of(inputs.saved.model->visible_layer(), column).units,
           known.masked_select(~known.isnan()), generator);
    }
  }

  /// From log p of each of `rows`.
  Estimate mean(const Tensor& log_p) const {
    const auto ratios = (log_p.cpu().to(torch::kDouble).flatten() - log_q_).view({fillings_, -1});
    return mean_of(ratios.logsumexp(0) - std::log(fillings_), weights_);
  }

  Dataset rows;

 private:
  void fill(int64_t column, const Units& units, const Tensor& known, Generator& generator) {
    Tensor draws, log_q;
    if (real_or_positive(units)) {
      const bool logarithmic = units.support == "positive";
      const auto x = logarithmic ? known.log() : known, deviation = x.std(false).clamp_min(1e-6);
      const auto noise = torch::randn({rows.rows()}, generator, torch::kDouble);
      draws = x.mean() + deviation * noise;
      log_q = -0.5 * (noise.square() + std::log(2 * std::numbers::pi)) - deviation.log();
      if (logarithmic) std::tie(draws, log_q) = std::pair(draws.exp(), log_q - draws);
    } else {
      const auto [values, kinds, counts] = torch::_unique2(known, true, true, true);
      const auto picks = kinds.take(torch::randint(known.size(0), {rows.rows()}, generator, torch::kLong));
      draws = values.take(picks);
      log_q = (counts.take(picks).to(torch::kDouble) / known.size(0)).log();
    }
    const auto cells = rows.values.select(1, column), holes = cells.isnan();
    log_q_ += torch::where(holes, log_q, 0);
    cells.copy_(torch::where(holes, draws, cells));
  }

  Tensor weights_;
  int64_t fillings_ = 1;
  Tensor log_q_ = torch::zeros({}, torch::kDouble);
};

bool has_likelihood(const RunInputs& inputs) {
  auto& model = *inputs.saved.model;
  const auto& name = inputs.spec.objective;
  return !is_stack(model) && model.context_width() == 0 && name != "ae" && name != "dae" && name != "cae";
}

/// Annealing is short, and has the same draws each time, so that two models differ by little but their merit.
Likelihood quick_likelihood(const RunInputs& inputs, const WholeRows& whole, int64_t effort) {
  auto& model = *inputs.saved.model;
  const auto seed = inputs.spec.training.seed;
  const FixedDraws same_noise(seed);
  const auto& data = has_holes(inputs.data) ? whole.rows : inputs.data;
  constexpr double affordable_bits = 16;
  Derivation derivation(model);
  auto result = log_likelihood(model, spread_rows(whole.rows, 100),
                               {.method = enumeration_bits(model) <= affordable_bits ? "exact" : "ais",
                                .chains = std::max<int64_t>(50, ranks::count()),
                                .temperatures = effort * (anneals_by_blocks(derivation) ? 1000 : 100),
                                .base_data = data,
                                .seed = seed});
  const auto rows = whole.mean(-novelty_scores(model, whole.rows));
  result.log_likelihood.value = rows.value - result.log_z.value;
  result.row_error = rows.error;
  return result;
}

/// Σ (p − truth)² over the target's states. It follows the share of wrong answers more closely than the log
/// loss, which a few confident mistakes decide.
double brier_score(const RunInputs& inputs) {
  auto& model = *inputs.saved.model;
  const Evaluating evaluating(model);
  const auto column = inputs.target_column.value_or(0);
  auto rows =
      inputs.validation.select((~inputs.validation.values.select(1, column).isnan()).nonzero().flatten());
  if (rows.rows() == 0) return NAN;
  const auto unit = unit_of(model.visible_layer(), column);
  auto generator = generator_for(inputs.spec.training.seed, Stream::measuring);
  std::vector<Tensor> errors;
  for (const auto& part : torch::arange(rows.rows()).split(1000)) {
    const auto v = with_free_units(model, rows.select(part));
    const auto target = [&](const Tensor& units) { return units.narrow(1, unit.offset, unit.units.width()); };
    const auto truth = target(v).clone();
    target(v).fill_(NAN);
    errors.push_back((target(condition_on(model, v, generator, {.steps = 50, .chains = 1}).mean) - truth)
                         .square()
                         .sum(1)
                         .cpu());
  }
  return mean_of(torch::cat(errors), rows.weights).value;
}

/// A loss without chains that a model with context has, where its own objective has none.
std::string comparable_objective(const Model& model) {
  return std::ranges::all_of(model.modelled_layer(),
                             [](const Block& block) { return block.units.discrete(); })
             ? "pl"
             : "sm";
}

Referee attempting(const std::string& metric, const std::function<double()>& measure) {
  return {
      metric, [measure] {
        try {
          return measure();
        } catch (const Error& error) {
          warn(fmt::format("the held-out rows could not be measured after every epoch: {}", error.what()));
          return std::numeric_limits<double>::quiet_NaN();
        }
      }};
}

}  // namespace

Referee referee_for(const RunInputs& inputs) {
  auto& model = *inputs.saved.model;
  if (inputs.target_column) return attempting("validation_brier", [&] { return brier_score(inputs); });
  const bool comparable = inputs.objective->traits().sum_over_rows && !has_holes(inputs.validation);
  // Score matching's loss on a few rows is too noisy to choose by.
  constexpr int64_t narrow = 64, few_rows = 2000;
  const bool noisy = width(model.visible_layer()) <= narrow && inputs.validation.rows() < few_rows &&
                     inputs.spec.objective != "ml" && !uniform_discrete_units(model.visible_layer());
  if (has_likelihood(inputs) && (!comparable || noisy)) {
    return attempting("validation_nll", [&inputs, whole = WholeRows(inputs)] {
      return -quick_likelihood(inputs, whole, 1).log_likelihood.value;
    });
  }
  if (comparable || has_holes(inputs.validation) || !is_exact(model) || is_stack(model)) return {};
  const auto name = comparable_objective(model);
  return attempting(fmt::format("validation_{}_loss", name), [&inputs, &model, name] {
    return measure(model, *make_objective(name, model), inputs.validation, inputs.spec.training.seed)
        .at("loss");
  });
}

std::optional<HeldOut> compare_with_trivial(const RunInputs& inputs) {
  if (inputs.validation.rows() == 0 || !has_likelihood(inputs)) return std::nullopt;
  const torch::NoGradGuard no_gradients;
  auto& model = *inputs.saved.model;
  const auto& layer = model.visible_layer();
  const WholeRows whole(inputs);
  const auto likelihood = quick_likelihood(inputs, whole, 5);

  // A Gaussian needs many rows for each column, and independent units do not.
  const bool continuous =
      std::ranges::any_of(layer, [](const Block& block) { return real_or_positive(block.units); });
  const auto rows = std::max<int64_t>(10'000'000 / width(layer), continuous ? 20 * width(layer) : 5000);
  const VisibleData training(model, spread_rows(inputs.data, rows),
                             /*allow_holes=*/true);
  const auto trivial = fit_distribution(layer, training.batch(0, training.rows()));
  const auto log_p = over_rows(model, whole.rows, [&](const Tensor& v) { return trivial->log_density(v); });

  const auto& steps = inputs.saved.preprocessing;
  const auto shift = has_holes(inputs.validation) ? std::nullopt : log_jacobian(steps);
  return HeldOut{.rows = inputs.validation.rows(),
                 .log_likelihood = likelihood.log_likelihood.value + shift.value_or(0),
                 .trivial = whole.mean(log_p).value + shift.value_or(0),
                 .trivial_name = !continuous         ? "independent units"
                                 : layer.size() == 1 ? "a Gaussian"
                                                     : "independent blocks",
                 .method = likelihood.method,
                 .space = shift ? "the raw data" : describe_space(steps),
                 .bound = likelihood.bound || has_holes(inputs.validation),
                 .reliable = likelihood.warning.empty()};
}

}  // namespace harmonium::detail
