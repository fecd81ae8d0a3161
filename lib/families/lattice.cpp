#include "families/lattice.hpp"

#include <torch/utils.h>

#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

constexpr int64_t search_points = 64;

Tensor without_nan(const Tensor& log_values) { return log_values.nan_to_num(-1e300, 1e300, -1e300); }

/// The first and the last point that may lie beside mass, each [..., 1]. A narrow mode can hide between two
/// points, but shows as a local maximum, and rises above that by less than the second difference.
std::pair<Tensor, Tensor> ends_of_mass(const Tensor& values, double depth) {
  const auto left = values.roll(1, -1), right = values.roll(-1, -1);
  const auto is_peak = (values >= left) & (values >= right) & (values > -1e300);
  const auto hope = values + torch::where(is_peak, (2 * values - left - right) / 4, 0);
  hope.select(-1, 0).copy_(values.select(-1, 0));
  hope.select(-1, -1).copy_(values.select(-1, -1));
  const auto matters = hope >= values.amax(-1, true) - depth;
  const auto index = torch::arange(values.size(-1), values.options());
  return {torch::where(matters, index, values.size(-1)).amin(-1, true),
          torch::where(matters, index, -1).amax(-1, true)};
}

}  // namespace

Tensor Lattice::points(const Tensor& shift) const {
  const auto index = torch::arange(count, start.options());
  return start + step * (shift.defined() ? index + shift : index);
}

Lattice lattice_for(const LogDensity& log_density, double reach, bool periodic, double tolerance,
                    torch::Device device) {
  const torch::NoGradGuard no_gradients;
  const auto scalar = [&](double x) {
    return torch::full({1, 1, 1}, x, torch::dtype(torch::kDouble).device(device));
  };
  const auto values_on = [&](const Lattice& lattice) { return without_nan(log_density(lattice.points())); };
  const double depth = 2 - std::log(tolerance);
  Lattice lattice{scalar(-reach), scalar(2 * reach / search_points), search_points};
  auto values = values_on(lattice);
  if (periodic) {  // The cut goes where the density is least.
    lattice.start = lattice.start + lattice.step * values.argmin(-1, true);
    values = values_on(lattice);
  } else if (const auto top = values.amax(-1);
             (((values.select(-1, 0).maximum(values.select(-1, -1)) >= top - 10) & (top > -1e300)) |
              (top > 1e15))
                 .any()
                 .item<bool>()) {
    fail("its density does not fall off towards the ends of its support; add a term that confines it");
  }
  for (int round = 0; round < 12; ++round) {
    const auto [first, last] = ends_of_mass(values, depth);
    const auto from = (first - 1).clamp_min(0), cells = (last + 1).clamp_max(search_points) - from;
    if (cells.min().item<double>() > 0.6 * search_points) break;
    lattice = {lattice.start + lattice.step * from, lattice.step * cells / search_points, search_points};
    values = values_on(lattice);
  }
  // Halving the step squares the error, unless the density has a kink.
  auto coarse = values.slice(-1, 0, std::nullopt, 2).logsumexp(-1) + std::log(2),
       total = values.logsumexp(-1);
  const auto most = std::clamp<int64_t>((1 << 24) / total.numel(), 512, 1 << 14);
  for (; lattice.count < most; lattice.count *= 2) {
    const auto slack = std::pow(tolerance, 0.75) + 1e-14 * total.abs();
    if (!((total - coarse).abs() > slack).any().item<bool>()) break;
    coarse = total;
    total = torch::logaddexp(total, without_nan(log_density(lattice.points(scalar(0.5)))).logsumexp(-1)) -
            std::log(2);
    lattice.step = lattice.step / 2;
  }
  if (lattice.count >= most && ((total - coarse).abs() > 1e-5 + 1e-14 * total.abs()).any().item<bool>())
    warn(
        "the quadrature of a hidden unit has not settled to five digits; smooth any kink in its potential, "
        "or use a smaller batch");
  return lattice;
}

/// The points have the same total at every shift, so a uniform shift and a point by its weight are exact.
Tensor draw_from(const Lattice& lattice, const LogDensity& log_density, Generator& generator) {
  const torch::NoGradGuard no_gradients;
  const auto local = generator_on(lattice.start.device(), generator);
  const auto shape = log_density(lattice.start).sizes().vec();
  const auto uniform = [&] { return torch::rand(shape, local, lattice.start.options()); };
  const auto points = lattice.points(uniform()),
             reached = without_nan(log_density(points)).softmax(-1).cumsum(-1);
  return points.gather(-1, (reached < uniform()).sum(-1, true).clamp_max(lattice.count - 1));
}

}  // namespace harmonium::detail
