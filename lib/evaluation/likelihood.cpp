#include <torch/utils.h>

#include "checking/lints.hpp"
#include "derive/enumerate.hpp"
#include "derive/parameter_copy.hpp"
#include "derive/posterior/layered.hpp"
#include "evaluation/log_z.hpp"
#include "evaluation/rows.hpp"
#include "families/registry.hpp"
#include "harmonium/sampled.hpp"
#include "model/layer.hpp"
#include "model/levels.hpp"
#include "model/modes.hpp"
#include "rows/chunks.hpp"
#include "samplers/mixture_form.hpp"
#include "training/measure.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"

namespace harmonium {
namespace detail {
namespace {

/// log Z in closed form, if the present parameters leave the visible units independent, as zero weights do.
std::optional<double> log_z_if_independent(Model& model) {
  Derivation derivation(model);
  const auto& layer = model.visible_layer();
  const auto options = model.tensor_options();
  auto generator = make_generator(0);
  const auto v = random_states(layer, 256, options, generator);
  auto fits = derivation.analysis().visible;
  if (!fits.empty() && !model.hidden_layer().empty()) {
    // A hidden state that no probe of v would bring on can still hold most of the mass.
    for (const auto& block :
         derivation.visible_natural(random_states(model.hidden_layer(), 256, options, generator))) {
      for (const auto& eta : block) {
        if (eta.dim() > 1 && (eta != eta.slice(0, 0, 1)).any().item<bool>()) return std::nullopt;
      }
    }
  }
  Natural natural;
  if (const auto units = uniform_discrete_units(layer)) {
    const auto field =
        -derivation.flip_differences(reference_state(*units, options)) / (1 - low_state(*units));
    for (const auto& part : split_blocks(layer, field)) natural.push_back({part});
    fits.assign(layer.size(), {families_on(units->support).front()});
  } else if (!fits.empty()) {
    natural = derivation.visible_natural(random_states(model.hidden_layer(), 1, options, generator));
  } else {
    return std::nullopt;
  }
  const auto energies = derivation.free_energy(v);
  const auto rest = energies + inner_product(layer, fits, natural, v);
  const double tolerance = options.dtype() == torch::kDouble ? 1e-13 : 1e-6;
  if (!((rest.max() - rest.min()).item<double>() <= tolerance * (1 + energies.abs().max().item<double>())))
    return std::nullopt;
  return -marginalise(rest.slice(0, 0, 1), make_conditionals(layer, fits, natural)).item<double>();
}

/// A user's family of whole numbers can draw from a distribution whose base measure it does not declare.
void require_declared_measures(Model& model, const Dataset& data) {
  const auto& layer = model.visible_layer();
  Derivation derivation(model);
  auto generator = make_generator(0);
  for (size_t i = 0; i < derivation.analysis().visible.size(); ++i) {
    const auto& [name, units, offset] = layer[i];
    if (units.discrete() || is_continuous(units) || count_limit(units)) continue;
    const auto& family = *derivation.analysis().visible[i].family;
    const auto h =
        random_states(model.hidden_layer(), 1, model.tensor_options(), generator).repeat({2000, 1});
    const auto natural = derivation.visible_natural(h)[i];
    const auto conditional = family.conditional(natural, units.states);
    const auto seen = torch::cat(
        {conditional->sample(generator),
         starting_sample(VisibleData(model, data, true), 0).values.narrow(1, offset, units.width())});
    const auto least = seen.min().item<double>(), most = seen.max().item<double>();
    if (!seen.equal(seen.round()) || (most - least) * static_cast<double>(units.width()) > 1e7) continue;
    const auto x = torch::arange(least, most + 1, seen.options()).unsqueeze(1);
    auto first = natural;
    for (auto& eta : first) eta = eta[0];
    auto log_p = inner_product(family, first, x) - conditional->log_normaliser()[0];
    if (has_base_measure(units)) log_p += family.log_base_measure(x);
    const auto totals = log_p.exp().sum(0);
    if (const auto worst = totals[(totals - 1).abs().argmax()].item<double>(); std::abs(worst - 1) > 0.02) {
      fail(
          "the probabilities of family '{}' in block '{}' add up to {:.3g}, so it has no likelihood; give "
          "its base measure, such as −log x!, in Family::log_base_measure",
          family.name(), name, worst);
    }
  }
}

/// Runs `work` on float64 parameters, unless the energy holds float32 tensors of its own.
template <typename Work>
auto in_float64(Model& model, const Work& work) {
  try {
    const ScopedParameterCopy parameter_copy(model, torch::kDouble);
    return work();
  } catch (const c10::Error&) {
    return work();
  }
}

}  // namespace

Tensor precise_free_energies(Model& model, const Dataset& data) {
  const torch::NoGradGuard no_gradients;
  // A bound's own noise dwarfs float32's rounding.
  if (!is_exact(model) || has_holes(data)) return novelty_scores(model, data);
  return in_float64(model, [&] { return novelty_scores(model, data); });
}

}  // namespace detail

Likelihood log_likelihood(Model& model, const Dataset& data, const LikelihoodOptions& options) {
  const detail::Evaluating evaluating(model);
  using namespace detail;
  if (model.context_width() > 0)
    fail(
        "the model has context, and so another log Z for each row; measure it by a loss such as pl or sm, or "
        "by predict");
  if (options.chains < 1 || options.temperatures < 0)
    fail("annealing needs at least 1 chain and 1 temperature");
  require_memory(64 * static_cast<double>(options.chains) *
                     static_cast<double>(width(model.visible_layer()) + width(model.hidden_layer())),
                 fmt::format("running {} chains", options.chains), "lower --chains");
  const torch::NoGradGuard no_gradients;
  const auto form = mixture_form(model);
  Likelihood result{
      options.method == "auto" ? (form || enumerable(model) ? "exact" : "ais") : options.method, {}, {}};
  if (result.method != "exact" && result.method != "ais" && result.method != "raise" &&
      result.method != "own") {
    fail("there is no method '{}'; choose exact, ais, raise or own", result.method);
  }
  const auto& base = options.base_data.rows() > 0 ? options.base_data : data;
  if (is_trained_over_levels(model))
    result.own_log_z =
        log_z_at_highest_level(model, VisibleData(model, base, /*allow_holes=*/true), options.seed);
  if (result.method == "own" && !result.own_log_z)
    fail("only a model that was trained over levels of noise has a normalisation of its own; use ais");
  if (const auto fault = improper_density(model); !fault.empty())
    fail("there is no likelihood, since {}", fault);
  require_declared_measures(model, data);
  const auto energy = mean_free_energy(model, data);
  const auto exact = in_float64(model, [&] {
    if (form && result.method == "exact") return std::optional(form->log_weights.logsumexp(0).item<double>());
    return result.method == "exact" ? std::optional(log_partition(model).item<double>())
                                    : log_z_if_independent(summable(model));
  });
  if (exact) {
    result.log_z = {*exact, 0};
    result.bracket = {*exact, *exact};
  } else if (const auto own = result.method == "own" ? result.own_log_z : std::nullopt) {
    result.log_z = *own;
    result.bracket = {own->value - 2 * own->error, own->value + 2 * own->error};
    result.warning =
        "the model's own normalisation is only as good as its training, and the error bar leaves that out; "
        "check it with the method ais";
  } else {
    anneal_log_z(model, VisibleData(model, base, /*allow_holes=*/true), options, result);
  }
  result.log_likelihood = {-energy.value - result.log_z.value, result.log_z.error};
  result.row_error = energy.error;
  result.bound = !is_exact(model) || (!form && has_holes(data));
  const bool discrete = std::ranges::none_of(model.visible_layer(), [](const Block& block) {
    return !block.units.discrete() && !count_limit(block.units);
  });
  if (discrete && result.log_likelihood.value > 1e-9) {
    // No probability is above 1, which is one more bound on log Z.
    result.log_z.value += std::exchange(result.log_likelihood.value, 0);
  }
  return result;
}

}  // namespace harmonium
