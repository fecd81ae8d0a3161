#include "families/by_quadrature.hpp"

#include <mutex>
#include <numbers>

#include "families/lattice.hpp"
#include "model/supports.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

/// The unit at a coordinate x of the lattice, and log dh/dx. Tails that fall as a power of h then fall
/// exponentially in x, as the trapezoid rule needs.
std::pair<Tensor, Tensor> unit_at(const Units& units, const Tensor& x) {
  if (is_real(units)) return {x.sinh(), x.cosh().log()};
  if (is_positive(units)) return {x.exp(), x};
  if (is_angle(units) || is_ordered(units)) return {x, torch::zeros_like(x)};
  const double length = units.high - units.low;
  return {units.low + length * x.sigmoid(),
          std::log(length) + torch::log_sigmoid(x) + torch::log_sigmoid(-x)};
}

/// As far as float64 tells h from the ends of its support.
double reach_of(const Units& units) {
  return is_angle(units) ? std::numbers::pi : is_positive(units) ? 64 : 34;
}

class Tabulated : public Conditional {
 public:
  Tabulated(Units units, Statistics statistics, const std::vector<Tensor>& natural)
      : units_(std::move(units)), statistics_(std::move(statistics)), type_(natural[0].scalar_type()) {
    for (const auto& eta : natural) natural_.push_back(eta.to(torch::kDouble).unsqueeze(2));
    const auto one = natural_[0].new_ones({1, 1, 1});
    lattice_ = is_ordered(units_) ? Lattice{0 * one, one, static_cast<int64_t>(units_.high) + 1}
                                  : lattice_for(log_density(), reach_of(units_), is_angle(units_),
                                                tolerance_for(natural[0]), one.device());
    // The points do not follow the parameters. The sum is the integral, so its derivatives are the
    // integral's.
    const auto [h, log_slope] = unit_at(units_, lattice_.points());
    values_ = statistics_(h);
    auto usable = torch::ones_like(h, torch::kBool);
    for (auto& value : values_) {
      usable = usable & (value.abs() < 1e100);
      value = torch::where(usable, value, 0);
    }
    const auto logits = tilted(torch::where(usable, log_slope, -INFINITY), values_);
    log_sum_ = logits.logsumexp(2, true);
    weights_ = (logits - log_sum_).exp();
  }

  /// That of an angle is the direction of its mean vector.
  Tensor mean() const override {
    return is_angle(units_) ? expected_statistic(1).atan2(expected_statistic(0)) : expected_statistic(0);
  }
  Tensor sample(Generator& generator) const override {
    if (is_ordered(units_)) {
      const auto uniform =
          torch::rand(log_sum_.sizes(), generator_on(log_sum_.device(), generator), log_sum_.options());
      return result((weights_.detach().cumsum(2) < uniform).sum(2, true).clamp_max(lattice_.count - 1));
    }
    const auto h = result(unit_at(units_, draw_from(lattice_, log_density(), generator)).first);
    return is_angle(units_) ? h.sin().atan2(h.cos()) : h;
  }
  Tensor log_normaliser() const override { return result(log_sum_ + lattice_.step.log()); }
  Tensor expected_statistic(int64_t s) const override { return result(average(values_[s])); }
  Tensor covariance(int64_t i, int64_t j) const override {
    return result(average((values_[i] - average(values_[i])) * (values_[j] - average(values_[j]))));
  }

 private:
  Tensor tilted(Tensor total, const std::vector<Tensor>& values) const {
    for (size_t s = 0; s < values.size(); ++s) total = total.addcmul(natural_[s], values[s]);
    return total;
  }
  LogDensity log_density() const {
    return [this](const Tensor& x) {
      const auto [h, log_slope] = unit_at(units_, x);
      // A statistic that has overflowed, as cosh h does, marks a point that is far out in a tail.
      return tilted(log_slope, statistics_(h)).nan_to_num(-INFINITY, -INFINITY, -INFINITY);
    };
  }
  Tensor average(const Tensor& values) const { return (weights_ * values).sum(2, true); }
  Tensor result(const Tensor& x) const { return x.squeeze(2).to(type_); }

  Units units_;
  Statistics statistics_;
  torch::ScalarType type_;
  std::vector<Tensor> natural_;  // Each [rows or 1, units, 1].
  Lattice lattice_{};
  std::vector<Tensor> values_;
  Tensor log_sum_;
  Tensor weights_;
};

/// As many of the points as `values` has columns, such that their rows are far from dependent.
Tensor well_spread(const Tensor& points, Tensor values) {
  values = values / values.norm(2, 0);
  std::vector<Tensor> chosen;
  while (std::ssize(chosen) < values.size(1)) {
    const auto row = values.norm(2, 1).argmax().item<int64_t>();
    const auto direction = values[row] / values[row].norm();
    values = values - values.mv(direction).outer(direction);
    chosen.push_back(points[row]);
  }
  return torch::stack(chosen);
}

}  // namespace

Tensor typical_points(const Units& units) {
  if (is_ordered(units)) return torch::arange(units.high + 1, torch::kDouble);
  const auto x = (torch::arange(48, torch::kDouble) - 23.5) / 16;
  return unit_at(units, is_real(units) || is_positive(units) ? x : 2 * x).first;
}

QuadratureFamily::QuadratureFamily(std::string name, Units units, Statistics statistics)
    : name_(std::move(name)), units_(single(std::move(units))), statistics_(std::move(statistics)) {
  const Differentiating enabled;
  const auto points = typical_points(units_), x = variable(points);
  std::vector<Tensor> values{torch::ones_like(points)}, slopes;
  for (const auto& statistic : statistics_(x)) {
    values.push_back(statistic.detach());
    slopes.push_back(derivative(statistic, x, false));
  }
  fitting_points_ = well_spread(points, torch::stack(values, 1));
  const auto probes = well_spread(points, torch::stack(slopes, 1));
  probe_points_.assign(probes.data_ptr<double>(), probes.data_ptr<double>() + probes.numel());
}

std::unique_ptr<Conditional> QuadratureFamily::conditional(const std::vector<Tensor>& natural,
                                                           int64_t /*states*/) const {
  return std::make_unique<Tabulated>(units_, statistics_, natural);
}

std::shared_ptr<const Family> family_with(const std::string& name, const Units& units,
                                          const Statistics& statistics) {
  const auto values = torch::cat(statistics(typical_points(units)));
  const auto key =
      fmt::format("{} {} {} {} {}", name, units.support, units.low, units.high,
                  fmt::join(values.data_ptr<double>(), values.data_ptr<double>() + values.numel(), " "));
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<const Family>> known;
  const std::scoped_lock lock(mutex);
  auto& family = known[key];
  if (!family) family = std::make_shared<QuadratureFamily>(name, units, statistics);
  return family;
}

std::vector<std::shared_ptr<const Family>> circular_families() {
  std::vector<std::shared_ptr<const Family>> families;
  for (const int harmonics : {1, 2, 3, 4, 6, 8}) {
    const auto waves = [harmonics](const Tensor& x) {
      std::vector<Tensor> values;
      for (int k = 1; k <= harmonics; ++k) values.insert(values.end(), {(k * x).cos(), (k * x).sin()});
      return values;
    };
    families.push_back(
        family_with(harmonics == 1 ? "von Mises" : fmt::format("{} harmonics, by quadrature", harmonics),
                    angle(1), waves));
  }
  return families;
}

std::shared_ptr<const Family> tilted_family(const Units& units) {
  return family_with("truncated exponential", units, [](const Tensor& x) { return std::vector{x}; });
}

}  // namespace harmonium::detail
