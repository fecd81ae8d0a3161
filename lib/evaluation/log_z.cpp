#include "evaluation/log_z.hpp"

#include <numbers>

#include "derive/energy_structure.hpp"
#include "harmonium/distribution.hpp"
#include "harmonium/levels.hpp"
#include "model/layer.hpp"
#include "samplers/annealing.hpp"
#include "training/measure.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

/// One annealing, and the largest standard error with which it may be the last.
struct Round {
  int64_t temperatures;
  double tolerance;
};

/// A short annealing must be very precise to end the work early, since it is likelier to have missed
/// something.
std::vector<Round> rounds_for(const AnnealingPath& path, const LikelihoodOptions& options) {
  constexpr double loosest = 0.3, most_seconds = 900;
  if (options.temperatures > 0)
    return {{(options.temperatures + 3) / 4, -1}, {options.temperatures, loosest}};
  const auto usual = path.usual_temperatures();
  std::vector<Round> rounds{{usual / 16, -1}, {usual / 4, 0.04}, {usual, 0.2}, {4 * usual, loosest}};
  const double for_a_step = 2 * static_cast<double>(options.chains) * path.seconds_for_a_step();
  if (static_cast<double>(4 * usual) * for_a_step > most_seconds) {
    rounds.pop_back();
    rounds.back().tolerance = loosest;
  }
  return rounds;
}

Tensor typical_states(Target& target, const VisibleData& data, uint64_t seed, Generator& generator) {
  auto sample = starting_sample(data, seed);
  if (sample.weights.defined()) sample.values = data.draw(std::max<int64_t>(1000, data.rows()), generator);
  auto local = generator_on(target.options().device(), generator);
  return target.states_of(sample.values.unsqueeze(0), local);
}

}  // namespace

Estimate log_z_at_highest_level(Model& model, const VisibleData& data, uint64_t seed) {
  constexpr int64_t draws = 2000;
  const auto& layer = model.visible_layer();
  const double level = model.level_range().highest;
  auto generator = generator_for(seed, Stream::measuring);
  auto local = generator_on(model.tensor_options().device(), generator);
  const auto x = data.draw(5 * draws, generator);
  Tensor y, log_q;
  if (any_units(layer, has_steps)) {
    const auto noisy = fit_distribution(layer, {corrupt_rows(layer, x, level, local)});
    y = noisy->sample(draws, local);
    log_q = noisy->log_density(y);
  } else {
    const auto variance = x.var(0, false) + level * level;
    const auto noise = torch::randn({draws, x.size(1)}, local, x.options());
    y = x.mean(0).addcmul(variance.sqrt(), noise);
    log_q = -0.5 * (noise.square() + (2 * std::numbers::pi * variance).log()).sum(1);
  }
  std::vector<Tensor> energies;
  for (const auto& part : y.split(affordable_batch(model, draws)))
    energies.push_back(free_energy_at(model, part, torch::full_like(part.slice(1, 0, 1), level)));
  const auto log_weights = -(torch::cat(energies) + log_q).cpu().to(torch::kDouble);
  return {log_weights.logsumexp(0).item<double>() - std::log(draws),
          log_weights.softmax(0).std().item<double>() * std::sqrt(draws)};
}

void anneal_log_z(Model& model, const VisibleData& data, const LikelihoodOptions& options,
                  Likelihood& result) {
  ranks::require_one_each(options.chains, "chains", "--chains");
  if (result.method == "raise" && any_units(model.visible_layer(), is_region))
    fail("annealing back cannot see how much of its base lies outside a region; use ais");
  Target target(model, Target::free_row(model), /*shared=*/true);
  const auto path = make_annealing_path(target);
  const auto rounds = rounds_for(*path, options);
  auto generator = generator_for(options.seed, Stream::measuring);
  const auto planned = static_cast<double>(rounds.back().temperatures);
  double steps = 0;
  Annealer annealer(target, *path, typical_states(target, data, options.seed, generator), generator, [&] {
    if (options.on_progress) options.on_progress(std::sqrt(++steps / (4.7 * planned)));
  });

  const auto chains = static_cast<double>(options.chains);
  auto& [value, error] = result.log_z;
  for (Estimate earlier; const auto& [temperatures, tolerance] : rounds) {
    // The first round is only there to be compared with. So is one that would have to cut the error
    // eightfold.
    const bool for_comparison = options.temperatures == 0 && temperatures <= path->usual_temperatures() / 4 &&
                                earlier.error > 8 * tolerance;
    const auto& population = annealer.anneal(
        for_comparison ? std::max(ranks::count(), (options.chains + 1) / 2) : options.chains, temperatures);
    // A part of the mass that one chain would stand for may have gone unseen, however alike the weights are.
    const Estimate found{population.log_z.item<double>(),
                         std::hypot(population.error.item<double>(), 1 / chains)};
    const double gap = std::abs(found.value - earlier.value), noise = std::hypot(found.error, earlier.error);
    const double shortfall = std::max(0.0, annealer.lower_bound() - found.value);
    value = found.value + shortfall;
    // Annealing falls short by about 1/temperatures, so a rise leaves a third of itself. A fall is mass that
    // was seen and then missed.
    const double beyond_noise = std::sqrt(std::max(0.0, gap * gap - 4 * noise * noise));
    error = std::hypot(found.error, found.value > earlier.value ? beyond_noise / 3 : beyond_noise, shortfall);
    result.converged = error <= tolerance;
    result.temperatures = temperatures;
    result.effective_sample_size = population.effective_size().item<double>();
    if (result.converged) break;
    earlier = found;
  }
  result.log_z_lower_bound = annealer.lower_bound();
  result.bracket = {std::max(annealer.lower_bound(), value - 2 * error), value + 2 * error};

  const bool reverse = result.method == "raise";
  if (reverse || !result.converged) {
    const auto back_chains = reverse ? options.chains : std::max(ranks::count(), (options.chains + 3) / 4);
    const auto [upper, upper_error] = annealer.anneal_back(back_chains, result.temperatures);
    if (!result.converged) {
      result.bracket.second = std::max(result.bracket.second, upper + 2 * upper_error);
      error = (result.bracket.second - value) / 2;
    }
    if (reverse) result.log_z = {std::max(upper, annealer.lower_bound()), std::hypot(upper_error, error)};
  }
  if (options.on_progress) options.on_progress(1);
  constexpr double enough_chains = 10;
  if (chains < enough_chains) {
    result.converged = false;
    result.warning = "so few chains give no reliable error bar; raise --chains";
  } else if (!result.converged) {
    result.warning = fmt::format(
        "independent annealings of up to {} steps disagree, so log Z is only known to lie from about {:.2f} "
        "to "
        "{:.2f}; raise --temperatures or --chains",
        result.temperatures, result.bracket.first, result.bracket.second);
  }
}

}  // namespace harmonium::detail
