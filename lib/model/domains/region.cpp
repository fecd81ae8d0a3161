#include "model/domains/region.hpp"

#include "model/domains/domain.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"

namespace harmonium {
namespace detail {
namespace {

/// Where w(v) ≥ 0, with G = wI. That has no plain coordinates, so its terms are weighed row by row. Chains
/// move as real units do, and F is infinite outside.
class RegionDomain : public Domain {
 public:
  std::optional<Fault> first_fault(const Units& units, const Tensor& cells) const override {
    const auto whole = ~cells.isnan().any(1, true);
    const auto rows = torch::where(whole, cells, units.region->points[0]);
    const auto place = first_marked(~is_inside(units, rows));
    if (!place) return std::nullopt;
    return Fault{place->first, 0,
                 fmt::format("starts a point outside the region, whose function is {:g} there and must be "
                             "positive; check its sign and the data's units, and leave out any preprocessing",
                             region_weight(units, rows)[place->first].item<double>())};
  }

  Tensor metric(const Units& units, const Tensor& v, const Tensor& x) const override {
    return region_weight(units, v) * x;
  }
  Tensor divergence(const Units& units, const Tensor& v) const override { return region_slope(units, v); }

  Tensor perturbed(const Units& units, const Tensor& v, const Tensor& noise,
                   Generator& /*generator*/) const override {
    return torch::where(is_inside(units, v + noise), v + noise, v);
  }

  /// The free columns come from the known points. Beside held ones, several may have to be tried.
  Tensor spread(const Units& units, const Slice& slice, Generator& generator) const override {
    const auto points = units.region->points.to(slice.values.options());
    const auto donors = [&] {
      const auto picks = torch::randint(points.size(0), {slice.values.numel() / points.size(1)}, generator,
                                        points.options().dtype(torch::kLong));
      return torch::where(slice.free, points.index_select(0, picks).view_as(slice.values), slice.values);
    };
    auto v = donors();
    for (int attempt = 0; attempt < 200; ++attempt) {
      const auto inside = is_inside(units, v);
      if (inside.all().item<bool>()) break;
      v = torch::where(inside, v, donors());
    }
    return v;
  }
};

/// Each of some random points climbs w until it is inside, by steps that grow while they succeed.
Tensor points_inside(const Units& units) {
  auto generator = make_generator(0);
  const std::vector<int64_t> shape{std::clamp<int64_t>((1 << 22) / units.width(), 8, 256), units.width()};
  auto x = torch::randn(shape, generator, torch::kDouble),
       steps = torch::full({shape[0], 1}, 0.3, torch::kDouble);
  const auto weight = [&](const Tensor& v) { return region_weight(units, v).nan_to_num(-HUGE_VAL); };
  const auto unit = [](const Tensor& direction) {
    return (direction / direction.norm(2, 1, true)).nan_to_num(0);
  };
  auto w = weight(x);
  for (int64_t step = 0; step < 500 + 4 * units.width() && !(w > 0).all().item<bool>(); ++step) {
    const auto tried = x + steps * (unit(region_slope(units, x)) +
                                    0.5 * unit(torch::randn(shape, generator, torch::kDouble)));
    const auto new_w = weight(tried), better = (new_w >= w) & (w <= 0);
    std::tie(x, w, steps) = std::tuple(torch::where(better, tried, x), torch::where(better, new_w, w),
                                       (steps * torch::where(better, 1.5, 0.7)).clamp(1e-9, 1e9));
  }
  const auto found = x.index({(w > 0).squeeze(1)});
  if (found.size(0) == 0)
    fail(
        "no point was found at which the region's function is positive; check its sign, and let it rise "
        "towards the region");
  return found;
}

}  // namespace

const Domain& region_domain() {
  static const RegionDomain domain;
  return domain;
}

Tensor region_weight(const Units& units, const Tensor& v) {
  const auto rows = v.reshape({-1, v.size(-1)}), w = units.region->function(rows);
  if (!w.defined() || !w.is_floating_point() || w.numel() != rows.size(0))
    fail(
        "a region's function must give one real number for each row, which is positive inside and zero on "
        "the edge");
  return w.to(v.dtype()).reshape(v.slice(-1, 0, 1).sizes());
}

Tensor region_slope(const Units& units, const Tensor& v) {
  const Differentiating enabled;
  const auto x = variable(v.detach());
  return derivative(region_weight(units, x), x, false);
}

Tensor is_inside(const Units& units, const Tensor& v) {
  constexpr double rounding = 1e-6;
  return region_weight(units, v.detach()) >= -rounding;
}

}  // namespace detail

Units region(c10::IntArrayRef shape, const std::function<Tensor(const Tensor& v)>& function) {
  const auto own = std::make_shared<Region>(function);
  Units units{.support = "region", .shape = shape.vec(), .region = own};
  if (!function || units.width() < 1) detail::fail("a region needs a function, and at least one column");
  own->points = detail::points_inside(units);
  return units;
}

}  // namespace harmonium
