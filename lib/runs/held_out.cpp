#include "runs/held_out.hpp"

#include <torch/utils.h>

#include <numbers>

#include "derive/enumerate.hpp"
#include "derive/stack.hpp"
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
#include "runs/trivial_model.hpp"
#include "samplers/mixture_form.hpp"
#include "samplers/target.hpp"
#include "util/random.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

/// Validation rows made whole. A row with holes gets several fillings from its columns' own distributions q,
/// and log p(observed) is bounded below by log mean p(filled)/q(filling).
class WholeRows {
 public:
  explicit WholeRows(const RunInputs& inputs)
      : rows(inputs.validation), with_holes(rows), weights_(rows.weights) {
    if (!has_holes(rows)) return;
    constexpr int64_t most_rows = 1000;
    rows = with_holes = spread_rows(rows, most_rows);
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
  Dataset with_holes;  ///< Those that they were made from.

 private:
  void fill(int64_t column, const Units& units, const Tensor& known, Generator& generator) {
    Tensor draws, log_q;
    if (is_continuous(units)) {
      const auto x = to_line(units, known), deviation = x.std(false).clamp_min(1e-6);
      const auto noise = torch::randn({rows.rows()}, generator, torch::kDouble);
      draws = x.mean() + deviation * noise;
      log_q = -0.5 * (noise.square() + std::log(2 * std::numbers::pi)) - deviation.log();
      std::tie(draws, log_q) = std::pair(from_line(units, draws), log_q - log_slope(units, draws));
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
  // Holes are filled a column at a time, which makes no point of a domain.
  if (any_units(model.visible_layer(), has_domain) && has_holes(inputs.validation)) return false;
  // Annealing the hidden units of each row would take longer than training.
  if (const auto layers = is_stack(model) ? nullptr : Derivation(model).analysis().layers;
      layers && !layers->by_hmc.empty())
    return false;
  return !only_makes_samples(inputs.objective->traits().sampler) && !is_stack(model) &&
         model.context_width() == 0 && name != "ae" && name != "dae" && name != "cae";
}

/// The effort for a result, where 1 is that for a look during training.
constexpr int64_t careful = 5;

/// Annealing is short, and has the same draws each time, so that two models differ by little but their merit.
Likelihood quick_likelihood(const RunInputs& inputs, const WholeRows& whole, int64_t effort) {
  auto& model = *inputs.saved.model;
  const auto seed = inputs.spec.training.seed;
  const FixedDraws same_noise(seed);
  const auto& data = has_holes(inputs.data) ? whole.rows : inputs.data;
  if (has_mixture_form(model)) return log_likelihood(model, whole.with_holes);
  constexpr double affordable_bits = 16;
  const bool by_blocks = Target(model, Target::free_row(model), false).moves_by_blocks();
  auto result = log_likelihood(model, spread_rows(whole.rows, 100),
                               {.method = enumeration_bits(model) <= affordable_bits ? "exact" : "ais",
                                .chains = std::max<int64_t>(model.reads_level() ? 150 : 50, ranks::count()),
                                .temperatures = effort * (by_blocks ? 600 : 60),
                                .base_data = data,
                                .seed = seed});
  const auto rows = whole.mean(-novelty_scores(model, whole.rows));
  result.log_likelihood.value = rows.value - result.log_z.value;
  result.row_error = rows.error;
  return result;
}

/// Late in a run, models differ by less than a short annealing errs. It is then made longer, for a small
/// share of the transitions that training has made.
double likelihood_after(int64_t step, const RunInputs& inputs, const WholeRows& whole) {
  const auto& used = inputs.spec.objective_options.used();
  const auto transitions = step * (used.contains("k") ? parse<int64_t>(used.at("k")).value_or(1) : 1);
  const auto effort = std::clamp<int64_t>(transitions / 15'000, 1, 16);
  auto result = quick_likelihood(inputs, whole, 1);
  constexpr double precise = 0.05;
  if (effort > 1 && result.log_z.error > precise) result = quick_likelihood(inputs, whole, effort);
  return result.log_likelihood.value;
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
    errors.push_back(
        (target(condition_on(model, v, generator, {.steps = 50, .chains = 1, .temper = false}).mean) - truth)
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

EarlyStopping attempting(const std::string& metric, const std::function<double(int64_t)>& measure) {
  return {
      metric, [measure](int64_t step) {
        try {
          return measure(step);
        } catch (const Error& error) {
          warn(fmt::format("the held-out rows could not be measured after every epoch: {}", error.what()));
          return std::numeric_limits<double>::quiet_NaN();
        }
      }};
}

}  // namespace

bool only_makes_samples(const SamplerOptions& sampler) {
  return sampler.noise && *sampler.noise < 0.5 * std::sqrt(2 * sampler.step_size);
}

EarlyStopping early_stopping_for(const RunInputs& inputs) {
  auto& model = *inputs.saved.model;
  if (inputs.target_column)
    return attempting("validation_brier", [&](int64_t /*step*/) { return brier_score(inputs); });
  const bool comparable = inputs.objective->traits().sum_over_rows && !has_holes(inputs.validation);
  // Score matching's loss on a few rows is too noisy to choose by.
  constexpr int64_t narrow = 64, few_rows = 2000;
  const bool noisy = width(model.visible_layer()) <= narrow && inputs.validation.rows() < few_rows &&
                     inputs.spec.objective != "ml" && !uniform_discrete_units(model.visible_layer());
  // These losses cannot see a mode that has grown where none of their draws goes.
  const bool blind =
      width(model.visible_layer()) <= 2 * narrow && (model.reads_level() || inputs.spec.objective == "mcml");
  if (has_likelihood(inputs) && (!comparable || noisy || blind)) {
    auto by_likelihood = attempting("validation_nll", [&inputs, whole = WholeRows(inputs)](int64_t step) {
      return -likelihood_after(step, inputs, whole);
    });
    by_likelihood.slack = blind ? 0.05 : 0;
    return by_likelihood;
  }
  if (comparable || has_holes(inputs.validation) || !is_exact(model) || is_stack(model)) return {};
  const auto name = comparable_objective(model);
  return attempting(fmt::format("validation_{}_loss", name), [&inputs, &model, name](int64_t /*step*/) {
    return measure(model, *make_objective(name, model), inputs.validation, inputs.spec.training.seed)
        .at("loss");
  });
}

double held_out_likelihood(const RunInputs& inputs) {
  const torch::NoGradGuard no_gradients;
  return quick_likelihood(inputs, WholeRows(inputs), careful).log_likelihood.value;
}

std::optional<HeldOut> compare_with_trivial(const RunInputs& inputs) {
  if (inputs.validation.rows() == 0 || !has_likelihood(inputs)) return std::nullopt;
  const torch::NoGradGuard no_gradients;
  auto& model = *inputs.saved.model;
  const auto& layer = model.visible_layer();
  const WholeRows whole(inputs);
  const auto likelihood = quick_likelihood(inputs, whole, careful);

  const bool continuous = any_units(layer, is_continuous);
  const auto trivial = fit_trivial(inputs);
  const auto log_p = over_rows(model, whole.rows, [&](const Tensor& v) { return trivial->log_density(v); });

  const auto& steps = inputs.saved.preprocessing;
  const auto shift = log_jacobian(steps, whole.with_holes, layer);
  return HeldOut{.rows = inputs.validation.rows(),
                 .log_likelihood = likelihood.log_likelihood.value + shift.value_or(0),
                 .trivial = whole.mean(log_p).value + shift.value_or(0),
                 .trivial_name = !continuous                    ? "independent units"
                                 : all_units(layer, is_compact) ? "the uniform distribution"
                                 : layer.size() == 1            ? "a Gaussian"
                                                                : "independent blocks",
                 .method = likelihood.method,
                 .space = shift ? "the raw data" : describe_space(steps),
                 .bound = likelihood.bound || (has_holes(inputs.validation) && !has_mixture_form(model)),
                 .reliable = likelihood.converged,
                 .error = likelihood.log_z.error};
}

}  // namespace harmonium::detail
