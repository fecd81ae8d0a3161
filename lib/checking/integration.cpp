#include <torch/utils.h>

#include <numbers>

#include "checking/checks.hpp"
#include "derive/derivation.hpp"
#include "derive/enumerate.hpp"
#include "families/by_quadrature.hpp"
#include "model/layer.hpp"
#include "util/fail.hpp"

// Conditionals against sums and integrals of exp(−E), which use the energy's values and nothing derived from
// them, except that the derived mean and variance say where to put the quadrature's points.
namespace harmonium::detail {
namespace {

constexpr int64_t most_units = 64;  // of each block

/// E at many states of the layer under test, for one row of the other layer.
using RowEnergy = std::function<Tensor(int64_t row, const Tensor& states)>;

struct Grid {
  Tensor points;  // [n, states]
  Tensor log_weights;
};

/// Gauss's rule on short panels in u, where x = mean + deviation·sinh u. One ends at x = 0, where a kink can
/// be.
Grid real_grid(double mean, double deviation, const torch::TensorOptions& options) {
  constexpr double panel = 1.0 / 16;
  const auto starts =
      torch::arange(-10, 10, panel, options) + std::fmod(std::asinh(-mean / deviation), panel);
  std::vector<Tensor> points, weights;
  for (const auto& [point, weight] : path_rule(15)) {
    points.push_back(starts + panel * point);
    weights.push_back(panel * weight * deviation * points.back().cosh());
  }
  return {(mean + deviation * torch::stack(points, 1).sinh()).view({-1, 1}),
          torch::stack(weights, 1).log().flatten()};
}

/// The whole numbers around the mean; none if they are too many.
Grid whole_grid(double least, double mean, double deviation, const torch::TensorOptions& options) {
  const double reach = deviation < 1e3 ? 40 * (deviation + 1) : 0;
  const auto x = reach > 0 ? torch::arange(std::max(least, std::floor(mean - reach)), mean + reach, options)
                           : torch::empty({0}, options);
  return {x.unsqueeze(1), torch::zeros_like(x)};
}

/// Over the whole of a circle, an interval or the ordinary sphere; no points for a sphere of more
/// coordinates.
Grid domain_grid(const Units& units, const torch::TensorOptions& options) {
  const auto circle = [&](int64_t count) {
    return torch::arange(count, options) * (2 * std::numbers::pi / static_cast<double>(count));
  };
  const auto equal_shares = [](const Tensor& angles) {
    return torch::full_like(angles, angles[1].log().item());
  };
  // The tanh-sinh rule on (−1, 1), as tanh s.
  const auto u = torch::arange(-3, 3, units.coordinates > 1 ? 1.0 / 64 : 1.0 / 512, options),
             s = std::numbers::pi / 2 * u.sinh();
  const auto log_steps = ((u[1] - u[0]) * std::numbers::pi / 2 * u.cosh() / s.cosh().square()).log();
  if (units.support == "interval") {
    const double length = units.high - units.low;
    return {(units.low + length * (2 * s).sigmoid()).unsqueeze(1), log_steps + std::log(length / 2)};
  }
  const auto angles = circle(units.coordinates == 3 ? 128 : 4096),
             around = torch::stack({angles.cos(), angles.sin()}, 1);
  if (units.coordinates < 3) return {is_angle(units) ? angles.unsqueeze(1) : around, equal_shares(angles)};
  if (units.coordinates > 3) return {around.slice(0, 0, 0), {}};
  const auto heights = s.tanh().view({-1, 1, 1}).expand({-1, angles.size(0), 1});
  return {torch::cat({around / s.cosh().view({-1, 1, 1}), heights}, 2).flatten(0, 1),
          (log_steps.unsqueeze(1) + equal_shares(angles)).flatten()};
}

/// `draws` show whether a support that the library does not know is one of whole numbers.
Grid grid_for(const Units& units, double mean, double deviation, const Tensor& draws) {
  const auto options = draws.options();
  if (units.discrete()) {
    const Layer one{{"", single(units)}};
    return {enumerate_states(one, 0, state_count(one), options), torch::zeros({state_count(one)}, options)};
  }
  if (is_ordered(units))
    return {torch::arange(units.high + 1, options).unsqueeze(1),
            torch::zeros({std::llround(units.high) + 1}, options)};
  if (has_domain(units)) return domain_grid(units, options);
  if (!is_continuous(units) && draws.equal(draws.round()))
    return whole_grid(draws.min().item<double>() < 0 ? -HUGE_VAL : 0, mean, deviation, options);
  if (!is_positive(units)) return real_grid(mean, deviation, options);
  // The trapezoid rule, which converges exponentially once the integrand decays at both ends.
  constexpr double spacing = 1.0 / 128;
  const auto u = torch::arange(-10, 10, spacing, options);
  const auto log_steps = (u.cosh() * spacing).log();
  const double spread = std::min(1.0, deviation / mean);
  const auto log_x = std::log(mean) + spread * u.sinh();
  const auto representable = (log_x > -700) & (log_x < std::log(mean) + 20);
  return {log_x.masked_select(representable).exp().unsqueeze(1),
          (log_steps + std::log(spread) + log_x).masked_select(representable)};
}

class Integration {
 public:
  Integration(const Layer& layer, const std::vector<Fit>& fits, Conditionals derived, RowEnergy energy,
              const torch::TensorOptions& options)
      : layer_(layer),
        fits_(fits),
        derived_(std::move(derived)),
        energy_(std::move(energy)),
        options_(options) {}

  /// Compares the moments in one row. Returns −log ∫ exp(−E), if every unit could be integrated.
  std::optional<double> check_row(int64_t row, Finding& finding) const {
    std::vector<Tensor> blocks;
    for (const auto& block : layer_) blocks.push_back(reference_state(block.units, options_));
    const auto reference = join_blocks(blocks);
    const auto base = energy_(row, reference).item<double>();
    double free_energy = base;
    bool whole = true;
    for (size_t i = 0; i < layer_.size(); ++i) {
      whole = whole && layer_[i].units.count() <= most_units;
      for (int64_t unit = 0; unit < std::min(most_units, layer_[i].units.count()); ++unit) {
        const auto log_mass = check_unit(row, i, unit, reference, finding);
        whole = whole && log_mass;
        free_energy -= log_mass.value_or(0) + base;
      }
    }
    return whole ? std::optional(free_energy) : std::nullopt;
  }

 private:
  /// With the other units held at `reference`. Returns log ∫ exp(−E), or nothing if the grid misses some
  /// mass.
  std::optional<double> check_unit(int64_t row, size_t i, int64_t unit, const Tensor& reference,
                                   Finding& finding) const {
    const auto& [name, units, offset] = layer_[i];
    const auto& conditional = derived_[name];
    const auto of_unit = [&](const Tensor& values, int64_t size) {
      return values[values.size(0) == 1 ? 0 : row].narrow(0, unit * size, size);
    };
    const auto variance = std::abs(of_unit(conditional.covariance(0, 0), 1).item<double>());
    auto generator = make_generator(0);
    const auto grid = grid_for(units, of_unit(conditional.mean(), units.states)[0].item<double>(),
                               std::sqrt(variance), conditional.sample(generator));
    if (grid.points.size(0) == 0) return std::nullopt;

    auto states = reference.repeat({grid.points.size(0), 1});
    states.narrow(1, offset + unit * units.states, units.states).copy_(grid.points);
    auto log_terms = grid.log_weights - energy_(row, states);
    if (const auto measure = fits_[i].family->log_base_measure(grid.points); measure.defined())
      log_terms += measure.sum(1);
    const auto p = log_terms.softmax(0);
    const bool open_below = grid.points[0][0].item<double>() != 0;
    const bool covered = units.discrete() || is_ordered(units) || has_domain(units);
    if (!covered && (p[0] * open_below + p[-1]).item<double>() > 1e-12) return std::nullopt;
    // Modes that are narrow beside the whole spread fall between the points.
    const bool may_be_narrow =
        is_continuous(units) &&
        (has_domain(units) || dynamic_cast<const QuadratureFamily*>(fits_[i].family.get()) != nullptr);
    if (may_be_narrow && p.max().item<double>() > (units.coordinates == 3 ? 2e-3 : 0.03)) return std::nullopt;

    const auto statistics =
        torch::where(p.unsqueeze(1) > 0, torch::cat(fits_[i].family->statistics(grid.points), 1), 0);
    const auto means = p.matmul(statistics);
    const auto centred = statistics - means;
    const auto covariance = (centred.t() * p).mm(centred);
    const auto label = fmt::format("of {}[{}] in row {}", name, unit, row);
    // A moment can be far smaller than the terms of its sum, whose size is the statistic's own.
    const auto spread = [&](int64_t s) { return covariance[s][s].sqrt().item<double>(); };
    const auto size = [&](int64_t s) { return std::max({1.0, spread(s), means[s].abs().item<double>()}); };
    if (!is_angle(units))
      finding.compare("mean " + label, of_unit(conditional.mean(), units.states).squeeze(),
                      means.narrow(0, 0, units.states).squeeze(), size(0));
    for (int64_t s = 0; s < means.size(0); ++s) {
      const auto expected =
          of_unit(conditional.expected_statistic(s / units.states), units.states)[s % units.states];
      finding.compare(fmt::format("E[T{}] {}", s, label), expected, means[s], size(s));
      for (int64_t t = s; t < means.size(0); ++t) {
        finding.compare(fmt::format("Cov[T{}, T{}] {}", s, t, label),
                        of_unit(conditional.covariance(s, t), 1)[0], covariance[s][t],
                        std::max(1.0, spread(s) * spread(t)));
      }
    }
    return log_terms.logsumexp(0).item<double>();
  }

  const Layer& layer_;
  const std::vector<Fit>& fits_;
  Conditionals derived_;
  RowEnergy energy_;
  torch::TensorOptions options_;
};

Tensor repeated(const Tensor& values, int64_t row, const Tensor& like) {
  return values[row].repeat({like.size(0), 1});
}

}  // namespace

Finding check_hidden_conditional(Model& model, const Tensor& v) {
  const torch::NoGradGuard no_gradients;
  Derivation derivation(model);
  const auto& layer = model.hidden_layer();
  const auto energy = [&](int64_t row, const Tensor& h) {
    return derivation.energy()(repeated(v, row, h), split_blocks(layer, h));
  };
  const Integration integration(layer, derivation.analysis().hidden, derivation.hidden_given(v), energy,
                                v.options());
  const auto derived = derivation.free_energy(v);
  Finding finding;
  const auto& analysis = derivation.analysis();
  if (analysis.eliminates()) {
    // A grid cannot hold many coupled units. But the terms that are integrated must add up to the energy.
    const auto h = sample_states(model, v.size(0)).h;
    finding.compare("E from its terms", analysis.energy_from(derivation.general().joint_terms(v), h),
                    derivation.energy()(v, h));
  }
  for (int64_t row = 0; row < v.size(0); ++row) {
    auto expected =
        layer.empty() || analysis.eliminates() ? std::nullopt : integration.check_row(row, finding);
    // A joint sum does not even assume that the units are independent.
    constexpr double most_bits = 14;
    if (state_bits(layer) <= most_bits) {
      expected = -(-energy(row, enumerate_states(layer, 0, state_count(layer), v.options())))
                      .logsumexp(0)
                      .item<double>();
    }
    if (expected)
      finding.compare(fmt::format("F of row {}", row), derived[row], torch::full({}, *expected, v.options()));
  }
  if (finding.where.empty()) finding.skipped = "the quadrature cannot hold this conditional";
  return finding;
}

Finding check_visible_conditional(Model& model, const Tensor& h) {
  const torch::NoGradGuard no_gradients;
  Derivation derivation(model);
  const auto energy = [&](int64_t row, const Tensor& x) {
    return derivation.energy()(x, split_blocks(model.hidden_layer(), repeated(h, row, x)));
  };
  const Integration integration(model.visible_layer(), derivation.analysis().visible,
                                derivation.visible_given(h), energy, h.options());
  Finding finding;
  for (int64_t row = 0; row < h.size(0); ++row) integration.check_row(row, finding);
  if (finding.where.empty()) finding.skipped = "the quadrature cannot hold this conditional";
  return finding;
}

}  // namespace harmonium::detail
