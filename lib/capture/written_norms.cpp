// A norm has a kink at zero, and its square has none. So each norm is remembered, and its powers are taken
// from the sum under its root.
#include "capture/written_out.hpp"

namespace harmonium::detail {
namespace {

std::optional<Remembered::Root> root_behind(const Tensor& x) { return Remembered::of(x).root; }

Tensor remember_root(const Tensor& value, double order, bool positive, std::function<Tensor()> power) {
  return Remembered::as(value, Remembered::Root{order, positive, std::move(power)});
}

Tensor written_vector_norm(const Tensor& x, const at::Scalar& order, at::OptionalIntArrayRef axes, bool keep,
                           std::optional<torch::ScalarType> type) {
  const Unwritten unwritten;
  auto norm = at::linalg_vector_norm(x, order, axes, keep, type);
  const double p = order.toDouble();
  if (type || !x.is_floating_point() || p <= 0 || std::fmod(p, 2) != 0) return norm;
  // The copy is safe from later writes to x, and is dropped from the record if no power is taken.
  return remember_root(norm, p, true,
                       [copy = x.clone(), p, along = axes ? axes->vec() : std::vector<int64_t>(), keep] {
                         return copy.pow(p).sum(along, keep);
                       });
}

Tensor written_norm(const Tensor& x, const std::optional<at::Scalar>& order, c10::IntArrayRef axes,
                    bool keep) {
  if (x.layout() == torch::kStrided) return written_vector_norm(x, order.value_or(2), axes, keep, {});
  const Unwritten unwritten;
  return at::norm(x, order, axes, keep);
}

/// LibTorch's has no second derivative.
Tensor written_cdist(const Tensor& a, const Tensor& b, double order, std::optional<int64_t> /*mode*/) {
  return written_vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), order, -1, false, {});
}

Tensor written_pow(const Tensor& x, const at::Scalar& exponent) {
  const Unwritten unwritten;
  const auto root = root_behind(x);
  const double times = root && !exponent.isComplex() ? exponent.toDouble() / root->order : 0;
  if (!root || times < 1 || (!root->positive && times != std::round(times))) return x.pow(exponent);
  return times == 1 ? root->power() : root->power().pow(times);
}

/// `result`, which is `root` times factor^sign, remembered as a root too.
Tensor scaled_root(const Tensor& result, const Remembered::Root& root, const Tensor& factor, double sign) {
  if (factor.is_complex() || (!factor.is_floating_point() && factor.dim() > 0)) return result;
  const bool plain = factor.unsafeGetTensorImpl()->is_wrapped_number();
  const double exponent = sign * root.order;
  return remember_root(result, root.order, false,
                       [root, exponent, plain, copy = plain ? factor : factor.clone()] {
                         return plain ? root.power() * std::pow(copy.item<double>(), exponent)
                                      : root.power() * copy.pow(exponent);
                       });
}

Tensor written_mul(const Tensor& a, const Tensor& b) {
  const Unwritten unwritten;
  if (auto product = product_by_parts(a, b); product.defined()) return product;
  const auto first = root_behind(a), second = root_behind(b);
  if (first && first->order == 2 && a.is_same(b)) return first->power();
  if (first) return scaled_root(a * b, *first, b, 1);
  return second ? scaled_root(a * b, *second, a, 1) : a * b;
}

Tensor written_div(const Tensor& a, const Tensor& b) {
  const Unwritten unwritten;
  const auto root = root_behind(a);
  return root ? scaled_root(a / b, *root, b, -1) : a / b;
}

TORCH_LIBRARY_IMPL(aten, DeferredInit, library) {
  decompose<written_vector_norm>(library, "linalg_vector_norm");
  decompose<written_norm>(library, "norm", "ScalarOpt_dim");
  decompose<written_cdist>(library, "cdist");
  decompose<written_pow>(library, "pow", "Tensor_Scalar");
  decompose<written_mul>(library, "mul", "Tensor");
  decompose<written_div>(library, "div", "Tensor");
}

}  // namespace
}  // namespace harmonium::detail
