#include "samplers/annealing.hpp"

#include "samplers/mixtures.hpp"
#include "samplers/mode_search.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"
#include "util/value_checks.hpp"

namespace harmonium::detail {
namespace {

/// log(weight / chains) of the chains that count, and −∞ for the others. The chains lie along the last axis.
Tensor shares_of(const Tensor& log_weights, const Tensor& counted) {
  return torch::where(counted, log_weights - std::log(log_weights.size(-1)), -INFINITY);
}

/// The logarithm of the sum of two groups' shares, and its standard error.
std::pair<Tensor, Tensor> total_of(const Tensor& first, const Tensor& second) {
  const auto total = torch::cat({first, second}, -1).logsumexp(-1, true);
  auto variance = torch::zeros_like(total);
  for (const auto& shares : {first, second}) {
    const auto parts = (shares - total).exp();
    const auto count = static_cast<double>(shares.size(-1));
    variance += (parts - parts.mean(-1, true)).square().sum(-1, true) * count / std::max(1.0, count - 1);
  }
  return {total.squeeze(-1), variance.sqrt().squeeze(-1)};
}

}  // namespace

Annealer::Annealer(Target& target, AnnealingPath& path, const Tensor& typical, Generator& generator,
                   std::function<void()> after_step)
    : target_(target),
      path_(path),
      generator_(generator),
      after_step_(std::move(after_step)),
      typical_(typical),
      broad_(path.fitted(typical)) {}

void Annealer::refit_broad_base() { broad_ = path_.fitted(torch::cat({typical_, population_.states}, 1)); }

Tensor Annealer::log_ratios(const Tensor& components, int64_t draws) {
  const CheckTiming unchecked(nullptr);
  auto local = generator_on(target_.options().device(), generator_);
  const auto each = components.unsqueeze(2).expand({-1, -1, draws}).flatten(1);
  const auto states = path_.sample(modes_, each, local);
  const auto log_q = path_.log_densities(modes_, states).gather(2, each.unsqueeze(2)).squeeze(2);
  const auto ratios = -(target_.free_energy(states) + log_q).to(torch::kDouble);
  return ratios.masked_fill(ratios.isnan(), -INFINITY).unflatten(1, {-1, draws});
}

void Annealer::search(double seconds) {
  const auto integers = target_.options().dtype(torch::kLong);
  const auto starts = affordable_starts(target_, path_, seconds);
  const auto picks = torch::randint(typical_.size(1), {target_.rows(), starts}, generator_, torch::kLong);
  auto known = taken(typical_, picks.to(integers));
  if (population_.states.defined()) {
    const auto heavy = systematic_draws(population_.log_weights, starts / 16 + 1, generator_);
    known = torch::cat({modes_.centres, taken(population_.states, heavy), known}, 1);
  }
  modes_ = find_modes(target_, path_, known, starts, target_.rows() == 1 ? 64 : 16, generator_);

  const auto used = modes_.log_weights.isfinite();
  constexpr int64_t draws = 16;
  const auto ratios = log_ratios(torch::arange(modes_.size(), integers).expand_as(used), draws);
  auto masses = (ratios.logsumexp(2) - std::log(draws)).clamp_min(-1e30);
  if (from_modes_.states.defined()) {
    // Earlier chains have measured the mass that the bounds leave out.
    const auto scores =
        tempered_scores(path_.log_densities(modes_, from_modes_.states), used.to(torch::kDouble).log(), 0);
    const auto nearest = scores.argmax(2, true) == torch::arange(modes_.size(), integers);
    masses = masses.maximum(shares_of(from_modes_.log_weights.unsqueeze(1), nearest.mT()).logsumexp(2));
  }
  // A mass may be some nats off, so half of the weight is spread more evenly.
  masses = masses.masked_fill(~used, -INFINITY);
  modes_.log_weights = torch::logaddexp(masses.log_softmax(1), (masses / 4).log_softmax(1)) - std::log(2);

  if (target_.rows() > 1) return;
  constexpr int64_t many = 256;
  const auto best = log_ratios(ratios.mean(2).masked_fill(~used, -INFINITY).argmax(1, true), many);
  const auto bound = target_.agreed(best.mean() - 3 * best.std() / std::sqrt(many)).item<double>();
  if (bound > lower_bound_) lower_bound_ = bound;
}

Annealer::Group Annealer::walk(const Base& base, const Tensor& states, const Tensor& components,
                               int64_t temperatures, bool back) {
  const auto beta = [&](int64_t k) {
    const double t = static_cast<double>(back ? temperatures - k : k) / static_cast<double>(temperatures);
    return 1 - std::pow(1 - t, base.crowding);
  };
  auto generator = target_.own_generator(generator_);
  const auto own = target_.share(states.size(1));
  path_.start(base, own.of(states, 1).contiguous(), own.of(components, 1));
  auto total = torch::zeros({target_.rows(), own.size()}, target_.options().dtype(torch::kDouble));
  PendingChecks pending;
  const CheckTiming later(&pending);
  for (int64_t k = 0; k < temperatures; ++k) {
    total += path_.step(beta(k), beta(k + 1), generator);
    if (k % steps_between_checks == 0 || k + 1 == temperatures) pending.settle();
    after_step_();
  }
  total = target_.joined((back ? -total : total) -
                         base.log_weights.isfinite().sum(1, true).to(torch::kDouble).log());
  if ((total.isnan() | total.isposinf()).any().item<bool>())
    fail("annealing met an energy that is not finite; the model's density may not be normalisable");
  return {target_.joined(path_.states()), total};
}

Annealer::Group Annealer::from(const Base& base, int64_t chains, int64_t temperatures) {
  const auto components = systematic_draws(base.log_weights, chains, generator_);
  auto local = generator_on(target_.options().device(), generator_);
  return walk(base, path_.sample(base, components, local), components, temperatures, false);
}

/// The modes answer for the states at which q/exp(−F) passes a threshold, and the broad base for the rest. Of
/// a few thresholds, the one whose total is highest with some confidence wins.
void Annealer::divide_the_space() {
  const auto coverage = [&](const Group& group) {
    const auto scores = tempered_scores(path_.log_densities(modes_, group.states), modes_.log_weights, 0);
    return target_.agreed(scores.logsumexp(2) + target_.free_energy(group.states));
  };
  const auto of_broad = coverage(from_broad_), of_modes = coverage(from_modes_);
  const auto [sorted, order] = of_modes.sort(1);
  const auto reached = from_modes_.log_weights.gather(1, order).softmax(1).cumsum(1);
  std::vector thresholds{torch::full_like(sorted.slice(1, 0, 1), INFINITY)};
  for (const auto& [level, slack] : {std::pair(1e-3, 3.0), {0.2, 0.0}, {0.6, 0.0}})
    thresholds.push_back(sorted.gather(1, (reached < level).sum(1, true)) - slack);

  const auto count_by = [&](const Tensor& threshold) {
    from_broad_.counted = ~(of_broad >= threshold);
    from_modes_.counted = of_modes >= threshold;
    return total_of(shares_of(from_broad_.log_weights, from_broad_.counted),
                    shares_of(from_modes_.log_weights, from_modes_.counted));
  };
  std::vector<Tensor> merits;
  for (const auto& threshold : thresholds) {
    const auto [log_z, error] = count_by(threshold);
    merits.push_back((log_z - 2 * error).nan_to_num(-1e300));
  }
  const auto [best, choice] = torch::stack(merits, 1).max(1, true);
  const auto all = torch::cat(thresholds, 1);
  const auto lead = best - merits.front().unsqueeze(1),
             noise = count_by(all.gather(1, choice)).second.unsqueeze(1);
  modes_help_ = target_.agreed((lead - (1.5 * noise).clamp_min(0.03)).max()).item<double>() > 0;
  // The highest of several noisy totals is too high, so a lead that noise explains leaves all to the broad
  // base.
  const auto [log_z, error] = count_by(all.gather(1, choice * (lead > noise)));
  if (!log_z.isfinite().all().item<bool>())
    fail(
        "annealing met an infinite energy in every chain; check that the energy is finite on its whole "
        "support");
  population_ = {torch::cat({from_broad_.states, from_modes_.states}, 1),
                 torch::cat({shares_of(from_broad_.log_weights, from_broad_.counted),
                             shares_of(from_modes_.log_weights, from_modes_.counted)},
                            1),
                 target_.agreed(log_z), target_.agreed(error)};
}

const Population& Annealer::anneal(int64_t chains, int64_t temperatures) {
  const double seconds =
      static_cast<double>(target_.rows() * chains * temperatures) * path_.seconds_for_a_step();
  search(std::max(0.02 * seconds, std::min(0.3, 2 * seconds)));
  from_broad_ = from(broad_, chains, temperatures);
  constexpr int64_t fewest = 16, short_annealing = 500;
  from_modes_ = modes_help_ || temperatures < short_annealing
                    ? from(modes_, chains, temperatures)
                    : from(modes_, std::min(chains, std::max({fewest, chains / 6, ranks::count()})),
                           (temperatures + 7) / 8);
  divide_the_space();
  return population_;
}

/// For a part X of the space, and chains that start from the target inside X, log Z(X) is at most their mean
/// log weight plus the log of the share of forward chains that end in X.
std::pair<double, double> Annealer::anneal_back(int64_t chains, int64_t temperatures) {
  std::vector<Tensor> parts, errors;
  for (const auto& [base, group] : {std::pair(&broad_, &from_broad_), {&modes_, &from_modes_}}) {
    const auto shares = shares_of(group->log_weights, group->counted);
    parts.push_back(shares.logsumexp(1));
    errors.push_back(torch::zeros_like(parts.back()));
    constexpr double negligible = 0.01;
    if ((parts.back() - population_.log_z).item<double>() < std::log(negligible)) continue;
    const auto states = taken(group->states, systematic_draws(shares, chains, generator_));
    // At β = 1 the component has no effect.
    const auto components = torch::zeros({1, chains}, target_.options().dtype(torch::kLong));
    const auto back = walk(*base, states, components, temperatures, true).log_weights;
    const auto landing = group->counted.to(torch::kDouble).mean(1);
    parts.back() = back.mean(1) + landing.log();
    errors.back() = (back.var(1, false) / chains + (1 / landing - 1) / group->counted.size(1)).sqrt();
  }
  const auto all = torch::cat(parts);
  return {all.logsumexp(0).item<double>(), (all.softmax(0) * torch::cat(errors)).norm().item<double>()};
}

}  // namespace harmonium::detail
