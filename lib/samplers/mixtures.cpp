#include "samplers/mixtures.hpp"

#include "families/registry.hpp"
#include "model/layer.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {

Tensor taken(const Tensor& x, const Tensor& index) {
  const auto first = torch::arange(x.size(0), index.options()).unsqueeze(1) * x.size(1);
  return x.flatten(0, 1).index_select(0, (first + index).flatten()).unflatten(0, index.sizes());
}

Tensor systematic_draws(const Tensor& log_weights, int64_t count, Generator& generator) {
  auto reached = log_weights.to(torch::kCPU, torch::kDouble).softmax(1).cumsum(1);
  reached = reached / reached.slice(1, -1);
  const auto offsets = torch::rand({reached.size(0), 1}, generator, torch::kDouble) * (1 - 1e-9);
  const auto levels = (torch::arange(count, torch::kDouble) + offsets) / count;
  return torch::searchsorted(reached, levels, false, /*right=*/true).to(log_weights.device());
}

Tensor draw_index(const Tensor& logits, Generator& generator) {
  const auto reached = logits.softmax(-1).cumsum(-1), total = reached.slice(-1, -1);
  return (reached < (1 - torch::rand(total.sizes(), generator, total.options())) * total).sum(-1);
}

Tensor tempered_scores(const Tensor& log_densities, const Tensor& log_weights, double beta) {
  const auto weights = log_weights.unsqueeze(1);
  return torch::where(weights.isfinite(), (1 - beta) * (log_densities.to(torch::kDouble) + weights), weights);
}

Picks distinct_optima(const Tensor& scores, int64_t most, double margin,
                      const std::function<Tensor(const Tensor&)>& explains) {
  if ((scores - margin == scores).logical_and(scores > 0).any().item<bool>())
    fail("the energy falls without bound, so the model's density cannot be normalised; check its signs");
  auto left = scores.masked_fill(scores.isnan(), -INFINITY);
  const auto least = left.amax(1, true) - margin;
  if (!left.isfinite().any(1).all().item<bool>())
    fail("the energy is not finite at any of the states that were tried; check the model's parameters");
  std::vector<Tensor> picks, used;
  while (std::ssize(picks) < most) {
    auto [best, pick] = left.max(1, true);
    const auto open = best.isfinite() & (best >= least);
    if (!open.any().item<bool>()) break;
    if (!picks.empty()) pick = torch::where(open, pick, picks.front());
    picks.push_back(pick);
    used.push_back(open);
    left = left.masked_fill(explains(pick), -INFINITY).scatter(1, pick, -INFINITY);
  }
  return {torch::cat(picks, 1), torch::cat(used, 1)};
}

Tensor field_for_means(const Units& units, const Tensor& means) {
  constexpr double least = 1e-6;
  const auto log = [&](const Tensor& x) { return x.clamp_min(least).log(); };
  // Near enough for a base: levels that are tilted by η fall off like a geometric series, from either end.
  if (is_ordered(units))
    return (1 / (units.high - means).clamp_min(least)).log1p() - (1 / means.clamp_min(least)).log1p();
  if (const auto limit = count_limit(units))
    return std::isfinite(*limit) ? log(means) - log(*limit - means) : log(means);
  if (choices(units) == units.states) return log(means);
  const double span = 1 - low_state(units);
  const auto on = ((means - low_state(units)) / span).unflatten(-1, {-1, units.states});
  return (log(on) - log(1 - on.sum(-1, true))).flatten(-2) / span;
}

Tensor smoothed_means(const Units& units, const Tensor& states) {
  const auto total = states.sum(1, true);
  if (units.counts()) return (total + 0.5) / (states.size(1) + 1);
  return (total + 1 + low_state(units)) / (states.size(1) + choices(units));
}

std::unique_ptr<Conditional> independent_units(const Units& units, const Tensor& field) {
  return usual_family(units)->conditional({field}, units.states);
}

}  // namespace harmonium::detail
