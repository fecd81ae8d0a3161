#include <torch/utils.h>

#include "derive/enumerate.hpp"
#include "derive/layered.hpp"
#include "derive/stand_in.hpp"
#include "evaluation/annealing.hpp"
#include "evaluation/rows.hpp"
#include "families/registry.hpp"
#include "harmonium/sampled.hpp"
#include "model/layer.hpp"
#include "model/modes.hpp"
#include "ranks/sharing.hpp"
#include "training/measure.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"
#include "util/random.hpp"
#include "util/value_checks.hpp"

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
    if (units.discrete() || real_or_positive(units) || count_limit(units)) continue;
    const auto& family = *derivation.analysis().visible[i].family;
    const auto h =
        random_states(model.hidden_layer(), 1, model.tensor_options(), generator).repeat({2000, 1});
    const auto natural = derivation.visible_natural(h)[i];
    const auto conditional = family.conditional(natural, units.states);
    const auto seen =
        torch::cat({conditional->sample(generator),
                    starting_sample(VisibleData(model, data), 0).values.narrow(1, offset, units.width())});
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

/// Each chain's estimate of log Z. A forward chain's exponential is unbiased for Z.
Tensor anneal(Model& model, const VisibleData& data, const LikelihoodOptions& options, bool reverse) {
  Derivation whole(model);
  std::optional<Layered> layered;
  if (whole.analysis().layers) layered.emplace(whole);
  ranks::require_one_each(options.chains, "chains", "--chains");
  const auto chains = ranks::share(options.chains).size();
  auto generator = generator_for(options.seed, Stream::measuring, ranks::rank());
  const auto base_data = options.base_data.rows() > 0 ? VisibleData(model, options.base_data) : data;
  // The sampled layers are annealed along with v. All ranks must have the same base.
  auto shared = generator_for(options.seed, Stream::sample_rows);
  auto base = starting_sample(base_data, options.seed);
  if (layered) base.values = layered->view(0).given(base.values, layered->draw(base.values, 2, shared));
  const auto path = make_annealing_path(layered ? layered->derivation(0) : whole, base);
  auto first = reverse ? data.draw(chains, generator) : path->sample_base(chains, generator);
  if (reverse && layered) first = layered->view(0).given(first, layered->draw(first, 0, generator));
  path->start(first);
  auto local = generator_on(model.tensor_options().device(), generator);

  const auto count = options.temperatures > 0 ? options.temperatures : path->default_temperatures();
  const auto beta = [&](int64_t k) {
    const double t = static_cast<double>(reverse ? count - k : k) / static_cast<double>(count);
    return 1 - std::pow(1 - t, path->crowding());
  };
  auto total = torch::zeros({chains}, model.tensor_options().dtype(torch::kDouble));
  PendingChecks pending;
  const CheckTiming later(&pending);
  for (int64_t k = 0; k < count; ++k) {
    total += path->step(beta(k), beta(k + 1), local);
    if (k % steps_between_checks == 0 || k + 1 == count) pending.settle();
    if (options.on_progress) options.on_progress(static_cast<double>(k + 1) / static_cast<double>(count));
  }
  total = ranks::join_parts(total.cpu());
  if (!total.isfinite().all().item<bool>())
    fail("annealing met an infinite energy; the model's density may not be normalisable");
  return reverse ? -total : total;
}

void summarise_chains(const Tensor& log_weights, bool reverse, Likelihood& result) {
  const auto chains = static_cast<double>(log_weights.size(0));
  const auto shares = (reverse ? -log_weights : log_weights).softmax(0);
  result.effective_sample_size = 1 / shares.square().sum().item<double>();
  // Each reverse chain belongs to a row of its own, and the likelihood is a mean of logarithms.
  result.log_z = reverse ? mean_of(log_weights)
                         : Estimate{log_weights.logsumexp(0).item<double>() - std::log(chains),
                                    mean_of(shares * chains).error};
  constexpr double enough_chains = 10;
  const double spread = mean_of(log_weights).error * std::sqrt(chains);
  if (chains < enough_chains) {
    result.warning = "so few chains give no reliable error bar; raise --chains";
  } else if (result.effective_sample_size < enough_chains || spread > 2) {
    result.warning = fmt::format(
        "the chains disagree (effective sample size {:.1f} of {}, spread {:.2g} nats), so the estimate may "
        "be off "
        "by more than its error bar; raise --temperatures",
        result.effective_sample_size, chains, spread);
  }
}

/// Runs `work` on float64 parameters, unless the energy holds float32 tensors of its own.
template <typename Work>
auto in_float64(Model& model, const Work& work) {
  try {
    const StandIn stand_in(model, torch::kDouble);
    return work();
  } catch (const c10::Error&) {
    return work();
  }
}

}  // namespace

Estimate mean_free_energy(Model& model, const Dataset& data) {
  const torch::NoGradGuard no_gradients;
  // A bound's own noise dwarfs float32's rounding.
  if (!is_exact(model)) return mean_of(novelty_scores(model, data), data.weights);
  return mean_of(in_float64(model, [&] { return novelty_scores(model, data); }), data.weights);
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
  Likelihood result{
      options.method == "auto" ? (enumerable(model) ? "exact" : "ais") : options.method, {}, {}};
  if (result.method != "exact" && result.method != "ais" && result.method != "raise") {
    fail("there is no method '{}'; choose exact, ais or raise", result.method);
  }
  require_declared_measures(model, data);
  const auto energy = mean_free_energy(model, data);
  const auto exact = in_float64(model, [&] {
    return result.method == "exact" ? std::optional(log_partition(model).item<double>())
                                    : log_z_if_independent(summable(model));
  });
  if (exact) {
    result.log_z = {*exact, 0};
  } else {
    const bool reverse = result.method == "raise";
    summarise_chains(anneal(model, VisibleData(model, data), options, reverse), reverse, result);
  }
  result.log_likelihood = {-energy.value - result.log_z.value, result.log_z.error};
  result.row_error = energy.error;
  result.bound = !is_exact(model);
  const bool discrete = std::ranges::none_of(model.visible_layer(), [](const Block& block) {
    return !block.units.discrete() && !count_limit(block.units);
  });
  if (discrete && result.log_likelihood.value > 1e-9)
    result.warning = "a probability came out above 1, so annealing missed a mode; raise --temperatures";
  return result;
}

}  // namespace harmonium
