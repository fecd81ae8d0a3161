#include "samplers/mode_search.hpp"

#include "model/layer.hpp"
#include "samplers/mixtures.hpp"
#include "util/random.hpp"
#include "util/value_checks.hpp"

namespace harmonium::detail {
namespace {

/// Flat states of one block. Each has its own density of ones, its own favourite states or its own scale,
/// since states of one fixed distribution all look alike where there are many units. `known` gives the place
/// and the size of continuous units, [rows, states, block width].
Tensor scattered_block(const Units& units, const Tensor& known, int64_t rows, int64_t count,
                       const torch::TensorOptions& options, Generator& generator) {
  const auto uniform = [&](int64_t columns) {
    return torch::rand({rows * count, columns}, generator, options);
  };
  if (has_steps(units)) {
    const auto field =
        uniform(units.states).logit(1e-3) * (units.states > 1 ? 2 : 1 / (1 - low_state(units)));
    return independent_units(units, field.repeat({1, units.count()}))->sample(generator);
  }
  if (!is_continuous(units) || has_domain(units))
    return random_states(units, rows * count, options, generator);
  const auto normal = [&](int64_t columns) {
    return torch::randn({rows * count, columns}, generator, options);
  };
  const double widest = has_chart(units) ? 3 : 20;
  auto x = (normal(units.width()) + normal(1) * uniform(1)) * 0.5 * (uniform(1) * std::log(2 * widest)).exp();
  if (known.defined() && known.size(1) > 1) {
    const auto seen = to_line(units, known), deviation = seen.std(1, true, true);
    x = (seen.mean(1, true) + x.unflatten(0, {rows, count}) * torch::where(deviation > 0, deviation, 1))
            .flatten(0, 1);
  }
  return from_line(units, x);
}

Tensor scattered(const Layer& layer, const Tensor& known, const Target& target, int64_t count,
                 Generator& generator) {
  std::vector<Tensor> blocks;
  for (const auto& [name, units, offset] : layer) {
    blocks.push_back(scattered_block(units, known.defined() ? known.narrow(2, offset, units.width()) : known,
                                     target.rows(), count, target.options(), generator));
  }
  return join_blocks(blocks).unflatten(0, {target.rows(), count});
}

/// Each of `states` with a random share of its units taken from `others`.
Tensor crossed(const Layer& layer, const Tensor& states, const Tensor& others, Generator& generator) {
  const auto uniform = [&](int64_t columns) {
    return torch::rand({states.size(0), states.size(1), columns}, generator, states.options());
  };
  const auto share = uniform(1).square();
  std::vector<Tensor> chosen;
  for (const auto& [name, units, offset] : layer) {
    const auto together = is_region(units) ? units.width() : std::max(units.states, units.coordinates);
    chosen.push_back(
        (uniform(units.width() / together) < share).unsqueeze(3).expand({-1, -1, -1, together}).flatten(2));
  }
  return torch::where(torch::cat(chosen, 2), others, states);
}

}  // namespace

Base find_modes(Target& target, AnnealingPath& path, const Tensor& known, int64_t count, int64_t most,
                Generator& generator) {
  const CheckTiming unchecked(
      nullptr);  // A start may lie where the energy means nothing, and is then dropped.
  auto local = generator_on(target.options().device(), generator);
  auto& derivation = target.derivation();
  const auto& hidden = derivation.model().hidden_layer();
  const auto scatter = [&](int64_t wanted) {
    return scattered(target.layer(), known, target, wanted, local);
  };
  std::vector<Tensor> starts;
  if (known.defined()) {
    starts.push_back(known.slice(1, 0, std::max(most, count / 4)));
    const auto picks = torch::randint(starts.front().size(1), {target.rows(), count / 4}, local,
                                      target.options().dtype(torch::kLong));
    starts.push_back(crossed(target.layer(), taken(known, picks), scatter(count / 4), local));
    count -= count / 2;
  }
  // Going through the hidden units reaches the modes that they make, however far away those are.
  if (!derivation.analysis().visible.empty() && !hidden.empty() &&
      std::ranges::all_of(hidden, &Units::discrete, &Block::units)) {
    const auto draw = [&](const Tensor& h) { return derivation.visible_given(h).sample(local); };
    starts.push_back(target.in_batches(draw, scattered(hidden, {}, target, count / 2, local)));
    count -= count / 2;
  }
  starts.push_back(scatter(count));
  return path.optima(
      target.holds_units() ? target.with_domains_spread(torch::cat(starts, 1), local) : torch::cat(starts, 1),
      most, local);
}

int64_t affordable_starts(const Target& target, const AnnealingPath& path, double seconds) {
  const auto rows = static_cast<double>(target.rows());
  const double fitting = (1 << 23) / rows / static_cast<double>(target.width());
  const double most = std::min(fitting, target.moves_by_blocks() ? 4096.0 : 1024.0);
  return static_cast<int64_t>(
      std::max(target.rows() == 1 ? 64.0 : 8.0, std::min(most, seconds / rows / path.seconds_for_a_climb())));
}

}  // namespace harmonium::detail
