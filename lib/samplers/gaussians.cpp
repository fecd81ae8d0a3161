#include "samplers/gaussians.hpp"

#include <numbers>

#include "families/registry.hpp"
#include "model/layer.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

Tensor precise(const Tensor& x) { return x.to(torch::kCPU, torch::kDouble); }

}  // namespace

Tensor mapped(const Tensor& z, const Tensor& matrix) {
  if (matrix.dim() == 3) return z * matrix;
  return matrix.size(1) == 1 ? z.bmm(matrix.squeeze(1)) : z.unsqueeze(2).matmul(matrix).squeeze(2);
}

ContinuousUnits::ContinuousUnits(Target& target)
    : target_(target), potential_(target.derivation()), moving_(target.free().clone()) {
  for (const auto& [name, units, offset] : target.layer()) {
    const auto own = moving_.narrow(2, offset, units.width());
    if (has_steps(units) || is_compact(units)) own.fill_(false);
    if (!own.any().item<bool>()) continue;
    if (!has_slope(units))
      fail(
          "block '{}' has the support '{}', on which only block Gibbs moves, and that needs the units to be "
          "independent given the hidden ones",
          name, units.support);
    any_ = true;
  }
}

Tensor ContinuousUnits::potential(const Tensor& x) const {
  return target_.in_batches([&](const Tensor& flat) { return potential_.value(flat).squeeze(1); }, x);
}

Tensor ContinuousUnits::force(const Tensor& x) const {
  const auto all = target_.in_batches([&](const Tensor& flat) { return potential_.force(flat); }, x);
  return torch::where(moving_, all, 0);
}

Gaussians ContinuousUnits::with_root(const Tensor& centre, const Tensor& root) const {
  const auto exact = precise(root);
  const bool full = root.dim() == 4;
  const auto log_det = full ? std::get<1>(torch::linalg_slogdet(exact)) : exact.log().sum(2);
  const auto inverse = full ? std::get<0>(torch::linalg_inv_ex(exact)) : exact.reciprocal();
  const auto options = target_.options();
  return {centre, exact.to(options).contiguous(), inverse.to(options).contiguous(), log_det.to(options)};
}

Gaussians ContinuousUnits::fitted(const Tensor& x) const {
  const auto count = static_cast<double>(x.size(1));
  const auto mean = x.mean(1, true), mask = moving_.cpu();
  const auto spread = precise(x - mean) * mask;
  // One more state's worth of variance in every direction keeps a few states from giving a flat fit.
  const auto variances = spread.square().mean(1, true), typical = variances.sum(2, true) / mask.sum(2, true);
  const auto extra =
      torch::where(mask, (variances + 0.1 * torch::where(typical > 0, typical, 10)) / count, 1);
  if (target_.rows() > 1 && !are_few()) return with_root(mean, (variances + extra).sqrt());
  const auto covariance = (spread.mT().bmm(spread) / count).unsqueeze(1) + extra.diag_embed();
  return with_root(mean, std::get<0>(torch::linalg_cholesky_ex(covariance, /*upper=*/true)));
}

Gaussians ContinuousUnits::independent(const Tensor& x) const {
  const auto deviations = torch::where(moving_, x.std(1, true, true), 1);
  return with_root(x.mean(1, true), are_few() ? deviations.diag_embed() : deviations);
}

/// Barzilai and Borwein's steps, each chain with a length of its own, which is cut after a step uphill.
Tensor ContinuousUnits::minimised(Tensor x, const Tensor& scale, int64_t steps) const {
  auto value = potential(x).unsqueeze(2), slope = force(x) * scale;
  auto rate = 0.1 / slope.norm(2, 2, true).clamp_min(1);
  for (int64_t step = 1; step <= steps; ++step) {
    const auto change = rate * slope, tried = x + change * scale;
    const auto new_value = potential(tried).unsqueeze(2), new_slope = force(tried) * scale;
    const auto better = (new_value <= value) & new_slope.isfinite().all(2, true);
    const auto bend = (change * (slope - new_slope)).sum(2, true);
    const auto longest = 10 * rate, secant = change.square().sum(2, true) / bend;
    rate = torch::where(better, torch::where(bend > 0, secant.minimum(longest), 2 * rate), rate / 4);
    x = torch::where(better, tried, x);
    slope = torch::where(better, new_slope, slope);
    value = torch::where(better, new_value, value);
    if (step % 10 == 0 && !(slope.abs() > 1e-3).any().item<bool>()) break;
  }
  return x;
}

Gaussians ContinuousUnits::laplace(Tensor x, const Tensor& scale, Generator& generator) const {
  const auto options = target_.options();
  const auto identity = torch::eye(are_few() ? x.size(2) : 0, options);
  auto root = torch::where(moving_, 0.01 * scale, 1);
  if (are_few()) root = root.diag_embed();
  constexpr int64_t passes = 6, undamped = 4, probes = 8;
  for (int64_t pass = 0; pass < passes; ++pass) {
    const auto z = are_few() ? identity.expand({x.size(0), -1, -1})
                             : torch::randn({x.size(0), probes, x.size(2)}, generator, options).sign();
    const auto steps = mapped(z, root) * moving_;
    const auto bends = mapped((force(x - steps) - force(x + steps)) / 2, transposed(root));
    // The root is right once the curvature is 1 in every direction. A wall counts as steep.
    const auto correction = [&](const Tensor& curvature) {
      return curvature.abs().clamp(1e-2, 1e6).pow(pass < undamped ? -0.5 : -0.25);
    };
    if (are_few()) {
      auto curvature = torch::where(bends.isfinite().all(2, true).all(1, true), bends, 16 * identity);
      curvature = torch::where(moving_ & moving_.mT(), (curvature + curvature.mT()) / 2, identity);
      const auto [values, axes] = torch::linalg_eigh(precise(curvature));
      root = (axes * correction(values).unsqueeze(1)).bmm(axes.mT()).to(options).unsqueeze(1).matmul(root);
    } else {
      root = root * torch::where(moving_, correction((z * bends).mean(1, true).nan_to_num(16, 16, 16)), 1);
    }
    const auto newton = x + mapped(mapped(force(x), transposed(root)), root) * moving_;
    x = torch::where((potential(newton) < potential(x)).unsqueeze(2), newton, x);
  }
  return with_root(x, root);
}

Tensor ContinuousUnits::whitened(const Gaussians& gaussians, const Tensor& x) const {
  const auto offsets = torch::where(moving_.unsqueeze(1), x.unsqueeze(1) - gaussians.centre.unsqueeze(2), 0);
  return gaussians.inverse.dim() == 4 ? offsets.matmul(gaussians.inverse)
                                      : offsets * gaussians.inverse.unsqueeze(2);
}

Tensor ContinuousUnits::log_densities(const Gaussians& gaussians, const Tensor& x) const {
  const auto each_unit = potential_.log_stretch(x) + 0.5 * std::log(2 * std::numbers::pi);
  return -0.5 * whitened(gaussians, x).square().sum(3).mT() - gaussians.log_det.unsqueeze(1) -
         torch::where(moving_, each_unit, 0).sum(2, true);
}

}  // namespace harmonium::detail
