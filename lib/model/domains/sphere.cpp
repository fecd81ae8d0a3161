#include <numbers>

#include "model/domains/domain.hpp"
#include "util/fail.hpp"

namespace harmonium {
namespace detail {
namespace {

/// Vectors of length 1, by area, with G = I − vv′. Where some coordinates are held, the others lie on a
/// smaller sphere.
class SphereDomain : public Domain {
 public:
  std::pair<double, double> range(const Units& /*units*/) const override { return {-1, 1}; }

  std::optional<Fault> first_fault(const Units& units, const Tensor& cells) const override {
    constexpr double slack = 0.02;
    const auto points = by_point(units, cells), lengths = points.nan_to_num(0).norm(2, -1);
    const auto place =
        first_marked((lengths > 1 + slack) | ((lengths < 1 - slack) & ~points.isnan().any(-1)));
    if (!place) return std::nullopt;
    return Fault{place->first, place->second * units.coordinates,
                 fmt::format("starts a vector of length {:g}, but a sphere takes {} coordinates of length 1; "
                             "divide each vector by its length, "
                             "and turn latitudes and longitudes into such vectors",
                             lengths[place->first][place->second].item<double>(), units.coordinates)};
  }
  Tensor nearest(const Units& units, const Tensor& v) const override { return point(units, v, false); }

  Tensor metric(const Units& units, const Tensor& v, const Tensor& x) const override {
    const auto n = by_point(units, v), y = by_point(units, x);
    return (y - n * (n * y).sum(-1, true)).flatten(-2);
  }
  Tensor divergence(const Units& units, const Tensor& v) const override {
    return (1 - units.coordinates) * v;
  }
  Tensor normal(const Units& /*units*/, const Tensor& v) const override { return v; }
  /// A function of t/‖t‖ has the sphere's own Laplacian at ‖t‖ = 1.
  Tensor coordinates(const Units& units, const Tensor& v, bool /*squared*/) const override {
    return nearest(units, v);
  }
  Tensor point(const Units& units, const Tensor& t, bool /*squared*/) const override {
    const auto x = by_point(units, t);
    return (x * x.square().sum(-1, true).rsqrt()).flatten(-2);
  }

  /// The free coordinates' direction, times a length r with the density rᵏ⁻¹⁺ᵉ exp(−½(k + e)r²) for k of
  /// them. The power e keeps r off zero, where the direction turns fast. One coordinate must pass through
  /// zero to change its sign, and so has none.
  Tensor position(const Units& units, const Tensor& v, const Slice& slice,
                  Generator& generator) const override {
    const auto free = by_point(units, slice.free), own = by_point(units, v) * free;
    const auto squares = [&](int64_t count) {
      auto shape = own.sizes().vec();
      shape.back() = count;
      return torch::randn(shape, generator, v.options()).square();
    };
    const auto [count, power] = powers(free, v);
    const auto total = (squares(units.coordinates) * free).sum(-1, true) +
                       squares(extra_power).sum(-1, true) * power / extra_power;
    const auto some = torch::where(own.norm(2, -1, true) > 0, own, free);
    return (direction(some) * (total / (count + power)).sqrt()).flatten(-2);
  }
  Tensor visible(const Units& units, const Tensor& x, const Slice& slice) const override {
    const auto moved = direction(by_point(units, x * slice.free)) * squared_radius(units, slice).sqrt();
    return torch::where(slice.free, moved.flatten(-2), slice.values);
  }
  Tensor log_stretch(const Units& units, const Tensor& x, const Slice& slice) const override {
    const auto [count, power] = powers(by_point(units, slice.free), x);
    const auto square = by_point(units, x * slice.free).square().sum(-1, true) + 1e-20;
    return (0.5 * (power * square.log() - (count + power) * square)).flatten(-2);
  }

  Tensor spread(const Units& units, const Slice& slice, Generator& generator) const override {
    return visible(units, torch::randn(slice.values.sizes(), generator, slice.values.options()), slice);
  }
  /// For each unit of volume of the held coordinates, k free ones have the area |Sᵏ⁻¹|·radiusᵏ⁻².
  Tensor log_volume(const Units& units, const Slice& slice) const override {
    const auto half = by_point(units, slice.free).sum(-1, true).to(slice.values.dtype()) / 2;
    const auto area = std::log(2) + half * std::log(std::numbers::pi) - half.lgamma() +
                      (half - 1) * squared_radius(units, slice).clamp_min(1e-12).log();
    return torch::where(half > 0, area, 0).flatten(-2);
  }

 private:
  static constexpr int64_t extra_power = 12;

  /// k, at least 1, and e.
  static std::pair<Tensor, Tensor> powers(const Tensor& free, const Tensor& like) {
    const auto count = free.sum(-1, true).clamp_min(1).to(like.dtype());
    return {count, (count > 1).to(like.dtype()) * extra_power};
  }
  static Tensor direction(const Tensor& x) { return x * (x.square().sum(-1, true) + 1e-20).rsqrt(); }
  static Tensor squared_radius(const Units& units, const Slice& slice) {
    return (1 - by_point(units, torch::where(slice.free, 0, slice.values)).square().sum(-1, true))
        .clamp_min(0);
  }
};

}  // namespace

const Domain& sphere_domain() {
  static const SphereDomain domain;
  return domain;
}

}  // namespace detail

Units sphere(c10::IntArrayRef shape, int64_t coordinates) {
  if (coordinates < 2)
    detail::fail("a sphere needs at least 2 coordinates, not {}; for −1 or 1 use spin", coordinates);
  Units units{.support = "sphere", .shape = shape.vec(), .coordinates = coordinates};
  units.shape.push_back(coordinates);
  return units;
}

}  // namespace harmonium
