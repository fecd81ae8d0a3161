#include "harmonium/autoencoder.hpp"

#include <torch/utils.h>

#include "derive/layered.hpp"
#include "model/layer.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"

namespace harmonium {
namespace {

using detail::fail;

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

/// With E = ½v′Λv − b′v + c, the mean is Λ⁻¹b.
Tensor gaussian_mean(const detail::Derivation& derivation, const Tensor& h) {
  const auto& model = derivation.model();
  const auto refuse = [&] {
    fail("E[v|h] cannot be derived: {}, and the energy is not a quadratic in real units",
         derivation.analysis().visible_obstacle);
  };
  for (const auto& block : model.visible_layer()) {
    if (block.units.support != "real") refuse();
  }
  if (!derivation.analysis().reading.visible.quadratic) refuse();
  const detail::Differentiating enabled;
  const auto blocks = detail::split_blocks(model.hidden_layer(), h.detach());
  const auto slope_at = [&](const Tensor& v) {
    return detail::derivative(derivation.energy()(v, blocks), v, true);
  };
  const auto origin = torch::zeros({h.size(0), width(model.visible_layer())}, h.options()).requires_grad_();
  const auto slope = slope_at(origin);
  const auto times_precision = [&](const Tensor& x) { return detail::derivative(slope * x, origin, false); };

  const double tolerance = h.scalar_type() == torch::kDouble ? 1e-13 : 1e-6;
  auto generator = make_generator(0);
  const auto elsewhere =
      detail::random_states(model.visible_layer(), h.size(0), h.options(), generator).requires_grad_();
  const auto actual = slope_at(elsewhere).detach();
  const auto mismatch = actual - slope.detach() - times_precision(elsewhere.detach());
  if ((mismatch.norm(2, 1) > 100 * tolerance * (actual.norm(2, 1) + slope.norm(2, 1))).any().item<bool>())
    refuse();
  return solve(times_precision, -slope.detach(), tolerance);
}

}  // namespace

Tensor encode(Model& model, const Tensor& v) {
  detail::Derivation derivation(model);
  if (!derivation.analysis().layers) return derivation.hidden_given(v).mean();
  return detail::join_blocks(detail::Layered(derivation).mean_field(v).means);
}

Tensor decode(Model& model, const Tensor& h) {
  detail::Derivation derivation(model);
  detail::require_layer(model, model.hidden_layer(), h, "h");
  return derivation.analysis().visible.empty() ? gaussian_mean(derivation, h)
                                               : derivation.visible_given(h).mean();
}

}  // namespace harmonium
