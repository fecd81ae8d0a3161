#include "derive/flips/interpolation.hpp"

#include <torch/utils.h>

#include <numbers>

#include "util/autograd.hpp"
#include "util/thresholds.hpp"
#include "util/value_checks.hpp"

namespace harmonium::detail {
namespace {

constexpr int64_t pilot_degree = 24;
constexpr int64_t pilot_rows = 2;

/// Φ(η + shift) in float64, where shifts of [n, rows or 1, units] move one natural parameter.
class MovedNormaliser {
 public:
  MovedNormaliser(MakeConditional conditional, std::vector<Tensor> natural, size_t moving)
      : conditional_(std::move(conditional)), natural_(std::move(natural)), moving_(moving) {
    for (auto& eta : natural_) eta = eta.to(torch::kDouble);
  }

  MovedNormaliser on_rows(int64_t count) const {
    auto few = *this;
    for (auto& eta : few.natural_) eta = eta.slice(0, 0, count);
    return few;
  }

  MovedNormaliser on_units(const Tensor& units) const {
    auto few = *this;
    for (auto& eta : few.natural_) eta = eta.index_select(1, units);
    return few;
  }

  /// [n, rows, units]
  Tensor operator()(const Tensor& shifts) const {
    const auto count = shifts.size(0), rows = natural_.front().size(0);
    auto moved = natural_;
    for (size_t s = 0; s < moved.size(); ++s) {
      if (s == moving_) moved[s] = moved[s] + shifts;
      if (s == 0 || s == moving_ || moved[s].size(0) > 1)
        moved[s] = moved[s].expand({count, rows, -1}).flatten(0, 1);
    }
    return conditional_(moved)->log_normaliser().unflatten(0, {count, rows});
  }

 private:
  MakeConditional conditional_;
  std::vector<Tensor> natural_;
  size_t moving_;
};

/// The polynomial through Φ(η + radius·cos(πi/degree)) for i = 0 to degree.
struct Series {
  Series(const MovedNormaliser& normaliser, const Tensor& radius, int64_t degree, double precision) {
    const auto angles = torch::linspace(0, std::numbers::pi, degree + 1, torch::kDouble);
    const auto values = normaliser(angles.cos().view({-1, 1, 1}) * radius);
    if (values.size(2) != radius.size(0)) return;  // Φ is not of single columns.
    auto transform = torch::outer(torch::arange(1, degree + 1, torch::kDouble), angles).cos() * 2 / degree;
    for (const auto& edge : {transform.select(1, 0), transform.select(1, -1), transform[-1]}) edge.div_(2);
    coefficients = transform.mm(values.flatten(1));

    const auto all =
        torch::cat({coefficients.detach().abs().amax(1), values.detach()[0].abs().max().view({1})});
    const auto* sizes = all.const_data_ptr<double>();
    // Rounding in Φ itself sets a floor.
    const double tolerance = precision * std::max(sizes[0], sizes[1]) + 2e-15 * sizes[degree];
    if (!std::isfinite(all.sum().item<double>())) return;
    finite = true;
    needed = degree;
    while (needed > 1 && sizes[needed - 1] <= tolerance) --needed;
    // The sizes fall geometrically. Pairs of them show the rate, since every other one may vanish.
    const double rate =
        std::sqrt((sizes[degree - 1] + sizes[degree - 2]) / (sizes[degree - 3] + sizes[degree - 4]));
    const double last = std::max(sizes[degree - 1], rate * sizes[degree - 2]);
    converged = needed < degree - 1 || rate * last <= tolerance;
  }

  Tensor coefficients;  ///< Of T₁ and up, [degree, rows·units].
  int64_t needed = 0;   ///< The degree past which they are negligible.
  bool finite = false;
  bool converged = false;
};

/// [degree, rows, units] in the type of `like`; undefined if the series does not converge.
Tensor coefficients_of(const MovedNormaliser& normaliser, const Tensor& radius, const Tensor& like,
                       int64_t highest_degree) {
  const double precision = like.scalar_type() == torch::kFloat ? 1e-7 : 1e-15;
  const auto pilot = [&] {
    const torch::NoGradGuard no_gradients;
    return Series(normaliser.on_rows(pilot_rows), radius, pilot_degree, precision);
  }();
  if (!pilot.finite) return {};
  const auto first = pilot.converged ? std::max<int64_t>(4, pilot.needed) : 2 * pilot_degree;
  for (int64_t degree = first; degree <= highest_degree; degree += degree / 2) {
    const Series series(normaliser, radius, degree, precision);
    if (!series.finite) return {};
    if (series.converged)
      return series.coefficients.slice(0, 0, series.needed)
          .to(like.dtype())
          .unflatten(1, {-1, radius.size(0)});
  }
  return {};
}

/// Σₘ Σₖ c[m, row, k]·(Tₘ(x[d, k]) − Tₘ(0)), for odd m and for even m: [2, rows, visible]. `owners` is given
/// for local slopes, and sends the last column what belongs to no unit.
Tensor polynomial_sums(const Tensor& c, const Tensor& x, const Tensor& owners, int64_t visible) {
  // With Sₘ = Tₘ − Tₘ(0), small slopes keep their relative precision: Sₘ = 2x·Sₘ₋₁ − Sₘ₋₂ + 2x·Tₘ₋₁(0).
  std::vector basis{torch::zeros({}, x.options()), x};
  for (int64_t m = 2; m <= c.size(0); ++m) {
    const auto previous = m % 2 == 0 ? basis[m - 1] : basis[m - 1] + (m % 4 == 1 ? 1 : -1);
    basis.push_back(torch::addcmul(-basis[m - 2], x, previous, 2));
  }
  const auto by_degree = c.unbind();
  std::vector<Tensor> sums;
  for (const size_t first : {1, 2}) {
    std::vector<Tensor> factors, polynomials;
    for (size_t m = first; m < basis.size(); m += 2) {
      factors.push_back(by_degree[m - 1]);
      polynomials.push_back(basis[m]);
    }
    auto total = c.new_zeros({c.size(1), visible + (owners.defined() ? 1 : 0)});
    if (!owners.defined()) {
      for (size_t i = 0; i < factors.size(); ++i) total = total.addmm(factors[i], polynomials[i].t());
    } else if (!factors.empty()) {
      // [hidden, colours, degrees] by [hidden, degrees, rows]
      const auto terms = torch::stack(polynomials)
                             .permute({2, 1, 0})
                             .contiguous()
                             .bmm(torch::stack(factors).permute({2, 0, 1}).contiguous());
      total = total.t().contiguous().index_add(0, owners.t().flatten(), terms.flatten(0, 1)).t();
    }
    sums.push_back(total.slice(1, 0, visible));
  }
  return torch::stack(sums);
}

/// The same in chunks of hidden units, where the polynomials would not fit in memory whole.
Tensor chunked_polynomial_sums(const Tensor& c, const Tensor& x, const Tensor& owners, int64_t visible) {
  constexpr int64_t numbers_per_chunk = 1 << 24;
  const auto for_each_unit = x.size(0) * (c.size(0) + (owners.defined() ? c.size(1) : 0));
  const auto chunk = chunk_size(x.size(1), numbers_per_chunk / for_each_unit);
  if (chunk >= x.size(1)) return polynomial_sums(c, x, owners, visible);
  const auto cs = c.split(chunk, 2), xs = x.split(chunk, 1);
  Tensor total = c.new_zeros({});
  for (size_t i = 0; i < cs.size(); ++i) {
    const auto own =
        owners.defined() ? owners.narrow(1, static_cast<int64_t>(i) * chunk, xs[i].size(1)) : owners;
    total = total + recomputed([=](const auto& in) { return polynomial_sums(in[0], in[1], own, visible); },
                               {cs[i], xs[i]});
  }
  return total;
}

/// The part of the sums that is due to the slopes that `marked` marks, term by term.
Tensor sums_of_outliers(const MovedNormaliser& normaliser, const Flips& flips, const Tensor& marked,
                        const Tensor& owners, int64_t visible) {
  const auto places = marked.flatten().nonzero().flatten();
  const auto units = places.remainder(marked.size(1));
  const auto columns = owners.defined() ? owners.take(places) : places.div(marked.size(1), "floor");
  auto shifts = flips.slopes.take(places).unsqueeze(0);
  if (flips.signs.defined()) shifts = shifts * flips.signs.index_select(1, columns);
  const auto values = normaliser.on_units(units)(torch::stack({shifts, torch::zeros_like(shifts)}));
  const auto changes = (values[0] - values[1]).to(shifts.dtype());
  return changes.new_zeros({changes.size(0), visible}).index_add(1, columns, changes);
}

Tensor interpolate(const MovedNormaliser& normaliser, const Flips& flips, int64_t highest_degree) {
  const auto owners = flips.pattern ? flips.pattern->owners : Tensor();
  const auto visible = flips.pattern ? flips.signs.size(1) : flips.slopes.size(0);
  auto slopes = flips.slopes;
  auto sizes = slopes.detach().abs();
  auto radius = sizes.amax(0);
  // The degree grows with the radius, so a few slopes far beyond the others are left out.
  const double largest = radius.max().item<double>();
  double limit = largest > 1 ? std::max(0.5, 6 * sizes.square().mean().sqrt().item<double>()) : largest;
  if (threshold(Threshold::always_split_weights) != 0) limit = largest / 3;
  Tensor outliers;
  if (largest > 2 * limit) {
    const auto marked = sizes > limit;
    outliers = sums_of_outliers(normaliser, flips, marked, owners, visible);
    slopes = slopes.masked_fill(marked, 0);
    radius = sizes.masked_fill(marked, 0).amax(0);
  }
  // The gradient by the slopes is the polynomial's, whose rounding grows as the radius shrinks.
  radius = radius.clamp_min(0x1p-12);
  const auto coefficients = coefficients_of(normaliser, radius.to(torch::kDouble), slopes, highest_degree);
  if (!coefficients.defined()) return {};
  const auto parts = chunked_polynomial_sums(coefficients, slopes / radius, owners, visible).unbind();
  auto sums = flips.signs.defined() ? torch::addcmul(parts[1], flips.signs, parts[0]) : parts[0] + parts[1];
  if (!outliers.defined()) return sums;
  return outliers.isfinite().all().item<bool>() ? sums + outliers : Tensor();
}

}  // namespace

Tensor interpolated_flip_sums(const MakeConditional& conditional, const std::vector<Tensor>& natural,
                              size_t moving, const Flips& flips, int64_t highest_degree) {
  // The nodes may lie outside the family's domain though no flip does, and then the caller goes another way.
  const CheckTiming unchecked(nullptr);
  try {
    return interpolate({conditional, natural, moving}, flips, highest_degree);
  } catch (const Error&) {
    return {};
  } catch (const c10::Error&) {
    return {};  // A family that holds tensors of its own may not work in float64.
  }
}

}  // namespace harmonium::detail
