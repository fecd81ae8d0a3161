#include "model/domains/domain.hpp"
#include "util/fail.hpp"

namespace harmonium {
namespace detail {
namespace {

/// From a to b, with G = w = (v − a)(b − v).
class IntervalDomain : public Domain {
 public:
  std::pair<double, double> range(const Units& units) const override {
    // Wide enough that rounding in the bounds' own arithmetic does not reach the edge again.
    const double margin = 1e-12 * std::max(std::abs(units.low), std::abs(units.high));
    return {units.low + margin, units.high - margin};
  }

  std::optional<Fault> first_fault(const Units& units, const Tensor& cells) const override {
    const double slack = 1e-6 * std::max(std::abs(units.low), std::abs(units.high));
    const auto place = first_marked((cells < units.low - slack) | (cells > units.high + slack));
    if (!place) return std::nullopt;
    const auto scaled = cells / 100;
    const bool percent =
        units.high <= 1 && !((scaled < units.low) | (scaled > units.high)).any().item<bool>();
    return Fault{place->first, place->second,
                 fmt::format("holds {:g}, but the interval runs from {:g} to {:g}; {}",
                             cells[place->first][place->second].item<double>(), units.low, units.high,
                             percent ? "if these are percentages, add --divide 100"
                                     : "widen it, and leave out any preprocessing")};
  }
  Tensor nearest(const Units& units, const Tensor& v) const override {
    return v.clamp(units.low, units.high);
  }

  Tensor metric(const Units& units, const Tensor& v, const Tensor& x) const override {
    return (v - units.low) * (units.high - v) * x;
  }
  Tensor divergence(const Units& units, const Tensor& v) const override {
    return units.low + units.high - 2 * v;
  }
  Tensor edge(const Units& units, const Tensor& inside) const override {
    return torch::cat({torch::full_like(inside, units.low), torch::full_like(inside, units.high)});
  }
  /// (dv/dt)² is w for v = middle + radius·sin t, and w² for v = a + (b − a)·sigmoid((b − a)t).
  Tensor coordinates(const Units& units, const Tensor& v, bool squared) const override {
    if (!squared) return (2 * (v - units.low) / length(units) - 1).clamp(-1, 1).asin();
    const double rounding = v.scalar_type() == torch::kDouble ? 1e-15 : 3e-7;
    const auto least = [&](double end) {
      return std::max(least_distance(v) * length(units),
                      rounding * std::max(std::abs(units.low), std::abs(end)));
    };
    return ((v - units.low).clamp_min(least(0)) / (units.high - v).clamp_min(least(units.high))).log() /
           length(units);
  }
  Tensor point(const Units& units, const Tensor& t, bool squared) const override {
    return units.low + length(units) * (squared ? (length(units) * t).sigmoid() : 0.5 * (1 + t.sin()));
  }
  Tensor drift(const Units& units, const Tensor& v, bool squared) const override {
    return squared ? metric(units, v, divergence(units, v)) : divergence(units, v) / 2;
  }

  /// The logit. A point on the edge starts just inside.
  Tensor position(const Units& units, const Tensor& v, const Slice& /*slice*/,
                  Generator& /*generator*/) const override {
    const auto off_edge = [&](const Tensor& distance) {
      return torch::where(distance > 0, distance, 1e-6 * length(units));
    };
    return (off_edge(v - units.low) / off_edge(units.high - v)).log();
  }
  Tensor visible(const Units& units, const Tensor& x, const Slice& /*slice*/) const override {
    return nearest(units, units.low + length(units) * x.sigmoid());
  }
  Tensor log_stretch(const Units& /*units*/, const Tensor& x, const Slice& /*slice*/) const override {
    return torch::log_sigmoid(x) + torch::log_sigmoid(-x);
  }

  Tensor spread(const Units& units, const Slice& slice, Generator& generator) const override {
    const auto shares =
        torch::rand(slice.values.sizes(), generator, slice.values.options()).clamp(1e-6, 1 - 1e-6);
    return torch::where(slice.free, units.low + length(units) * shares, slice.values);
  }
  Tensor log_volume(const Units& units, const Slice& slice) const override {
    return std::log(length(units)) * slice.free.to(slice.values.dtype());
  }

 private:
  static double length(const Units& units) { return units.high - units.low; }
};

}  // namespace

const Domain& interval_domain() {
  static const IntervalDomain domain;
  return domain;
}

}  // namespace detail

Units interval(c10::IntArrayRef shape, double low, double high) {
  if (!(low < high) || !std::isfinite(high - low))
    detail::fail(
        "an interval runs from {} to {}; give two finite ends, the lower one first, or use positive or "
        "region",
        low, high);
  return {.support = "interval", .shape = shape.vec(), .low = low, .high = high};
}

}  // namespace harmonium
