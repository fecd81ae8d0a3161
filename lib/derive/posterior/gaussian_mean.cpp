#include "derive/posterior/gaussian_mean.hpp"

#include <torch/utils.h>

#include "model/layer.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

Tensor row_dot(const Tensor& a, const Tensor& b) { return (a * b).sum(1, true); }

/// Solves Λx = b in each row by conjugate gradients, which never forms the rows × width × width array Λ.
Tensor solve(const std::function<Tensor(const Tensor&)>& times_precision, const Tensor& b, double tolerance) {
  auto x = torch::zeros_like(b);
  auto residual = b;
  auto direction = b;
  auto squared = row_dot(b, b);
  const auto goal = squared * (tolerance * tolerance);
  for (int64_t iteration = 0; iteration < 100 + 20 * b.size(1); ++iteration) {
    const auto open = squared > goal;
    if (!open.any().item<bool>()) return x;
    const auto product = times_precision(direction);
    const auto curvature = row_dot(direction, product);
    if ((open & (curvature <= 0)).any().item<bool>()) break;
    const auto length = torch::where(open, squared / curvature, 0);
    x = x + length * direction;
    residual = residual - length * product;
    const auto previous = std::exchange(squared, row_dot(residual, residual));
    direction = residual + torch::where(open, squared / previous, 0) * direction;
  }
  fail(
      "E[v|h] cannot be found: the energy's precision in v is singular or not positive; add a term such as "
      "½‖v‖²");
}

}  // namespace

/// With E = ½v′Λv − b′v + c, the mean is Λ⁻¹b.
Tensor gaussian_mean(const Derivation& derivation, const Tensor& h) {
  const auto& model = derivation.model();
  const auto refuse = [&] {
    fail("E[v|h] cannot be derived: {}, and the energy is not a quadratic in real units",
         derivation.analysis().visible_obstacle);
  };
  for (const auto& block : model.visible_layer()) {
    if (!is_real(block.units)) refuse();
  }
  if (model.context_width() > 0)
    fail("the model has context, so its codes alone do not decode; use condition_on");
  if (!derivation.analysis().structure.visible.quadratic) refuse();
  const bool differentiable = torch::GradMode::is_enabled();
  const Differentiating enabled;
  const auto blocks = split_blocks(model.hidden_layer(), h.detach());
  const auto slope_at = [&](const Tensor& v) { return derivative(derivation.energy()(v, blocks), v, true); };
  const auto origin = torch::zeros({h.size(0), width(model.visible_layer())}, h.options()).requires_grad_();
  const auto slope = slope_at(origin);
  const auto times_precision = [=](const Tensor& x) { return pulled_back(slope, origin, x, false); };

  const double tolerance = h.scalar_type() == torch::kDouble ? 1e-13 : 1e-6;
  auto generator = make_generator(0);
  const auto elsewhere =
      random_states(model.visible_layer(), h.size(0), h.options(), generator).requires_grad_();
  const auto actual = slope_at(elsewhere).detach();
  const auto mismatch = actual - slope.detach() - times_precision(elsewhere.detach());
  if ((mismatch.norm(2, 1) > 100 * tolerance * (actual.norm(2, 1) + slope.norm(2, 1))).any().item<bool>())
    refuse();
  auto mean = solve(times_precision, -slope.detach(), tolerance);
  if (!differentiable) return mean;
  // The slope stays zero at the mean, so the mean moves by −Λ⁻¹ times what moves the slope there.
  const auto x = variable(mean);
  const auto residual = derivative(derivation.energy()(x, split_blocks(model.hidden_layer(), h)), x, true);
  return with_backward(
      mean, residual, [=](const Tensor& upstream) { return -solve(times_precision, upstream, tolerance); },
      "E[v|h] of coupled units");
}

}  // namespace harmonium::detail
