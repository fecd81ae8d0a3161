#include "model/domains/domain.hpp"
#include "util/fail.hpp"

namespace harmonium {
namespace detail {
namespace {

/// d parts that add up to 1, by the volume of all but the last, with G = diag(v) − vv′. Where some parts are
/// held, the others share the rest.
class SimplexDomain : public Domain {
 public:
  std::pair<double, double> range(const Units& /*units*/) const override { return {1e-12, 1 - 1e-12}; }

  std::optional<Fault> first_fault(const Units& units, const Tensor& cells) const override {
    if (const auto place = first_marked(cells < -1e-6)) {
      return Fault{place->first, place->second,
                   fmt::format("holds {:g}, but the parts of a simplex are 0 or more; give shares, and not "
                               "their logarithms or standardised values",
                               cells[place->first][place->second].item<double>())};
    }
    // Parts are often rounded to two decimals.
    const double slack = std::min(0.05, 0.0051 * static_cast<double>(units.coordinates));
    const auto points = by_point(units, cells), sums = points.nansum(-1);
    const auto place = first_marked((sums > 1 + slack) | ((sums < 1 - slack) & ~points.isnan().any(-1)));
    if (!place) return std::nullopt;
    const auto sum = sums[place->first][place->second].item<double>();
    return Fault{place->first, place->second * units.coordinates,
                 fmt::format("starts {} parts that add up to {:g}, and not to 1; {}", units.coordinates, sum,
                             std::abs(sum / 100 - 1) <= slack ? "if these are percentages, add --divide 100"
                             : sum < 1 ? "give the remainder a column too, or divide each row by its sum"
                                       : "if these are counts or amounts, divide each row by its sum")};
  }
  Tensor nearest(const Units& units, const Tensor& v) const override {
    return shares(by_point(units, v.clamp_min(0))).flatten(-2);
  }

  Tensor metric(const Units& units, const Tensor& v, const Tensor& x) const override {
    const auto p = by_point(units, v), y = by_point(units, x);
    return (p * (y - (p * y).sum(-1, true))).flatten(-2);
  }
  Tensor divergence(const Units& units, const Tensor& v) const override { return 1 - units.coordinates * v; }
  Tensor normal(const Units& units, const Tensor& v) const override {
    return torch::full_like(v, 1 / std::sqrt(units.coordinates));
  }
  /// Two corners, so that each part is zero in one of them.
  Tensor edge(const Units& units, const Tensor& inside) const override {
    return torch::eye(units.coordinates, inside.options())
        .slice(0, 0, 2)
        .repeat({1, inside.size(1) / units.coordinates});
  }
  /// G is that of v = t²/‖t‖² at ‖t‖ = 2, and G² that of v = softmax(t).
  Tensor coordinates(const Units& units, const Tensor& v, bool squared) const override {
    return squared ? v.clamp_min(least_distance(v)).log() : 2 * nearest(units, v).sqrt();
  }
  Tensor point(const Units& units, const Tensor& t, bool squared) const override {
    return shares(by_point(units, squared ? t.exp() : t.square())).flatten(-2);
  }
  Tensor drift(const Units& units, const Tensor& v, bool squared) const override {
    return squared ? metric(units, v, divergence(units, v)) : divergence(units, v) / 2;
  }

  /// The logarithms, whose common offset has no effect. A part that is zero starts just above.
  Tensor position(const Units& /*units*/, const Tensor& v, const Slice& /*slice*/,
                  Generator& /*generator*/) const override {
    return torch::where(v > 0, v, 1e-6).log();
  }
  Tensor visible(const Units& units, const Tensor& x, const Slice& slice) const override {
    return torch::where(slice.free, (log_shares(units, x, slice).exp() * rest(units, slice)).flatten(-2),
                        slice.values);
  }
  Tensor log_stretch(const Units& units, const Tensor& x, const Slice& slice) const override {
    return torch::where(slice.free, log_shares(units, x, slice).flatten(-2), 0);
  }

  Tensor spread(const Units& units, const Slice& slice, Generator& generator) const override {
    return visible(units, torch::empty_like(slice.values).exponential_(1, generator).clamp_min(1e-6).log(),
                   slice);
  }
  /// k free parts have the volume restᵏ⁻¹/(k − 1)!.
  Tensor log_volume(const Units& units, const Slice& slice) const override {
    const auto count = by_point(units, slice.free).sum(-1, true).to(slice.values.dtype());
    return torch::where(count > 0, (count - 1) * rest(units, slice).clamp_min(1e-12).log() - count.lgamma(),
                        0)
        .flatten(-2);
  }

 private:
  static Tensor shares(const Tensor& x) { return x / x.sum(-1, true); }
  static Tensor log_shares(const Units& units, const Tensor& x, const Slice& slice) {
    return by_point(units, torch::where(slice.free, x, -1e4)).log_softmax(-1);
  }
  static Tensor rest(const Units& units, const Slice& slice) {
    return (1 - by_point(units, torch::where(slice.free, 0, slice.values)).sum(-1, true)).clamp_min(0);
  }
};

}  // namespace

const Domain& simplex_domain() {
  static const SimplexDomain domain;
  return domain;
}

}  // namespace detail

Units simplex(c10::IntArrayRef shape, int64_t parts) {
  if (parts < 2) detail::fail("a simplex needs at least 2 parts, not {}", parts);
  Units units{.support = "simplex", .shape = shape.vec(), .coordinates = parts};
  units.shape.push_back(parts);
  return units;
}

}  // namespace harmonium
