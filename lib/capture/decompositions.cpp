#include "capture/decompositions.hpp"

#include <torch/library.h>
#include <torch/utils.h>

#include "util/random.hpp"

namespace harmonium::detail {
namespace {

thread_local bool decomposing = false;

using MaybeTensor = std::optional<Tensor>;

/// While it lives, calls go to LibTorch's own operations.
struct Unwritten {
  c10::impl::ExcludeDispatchKeyGuard excluded{intercepting_key};
};

bool given(const MaybeTensor& x) { return x && x->defined(); }

Tensor standardised(const Tensor& x, c10::IntArrayRef axes, double epsilon) {
  const auto centred = x - x.mean(axes, true);
  return centred * (centred.square().mean(axes, true) + epsilon).rsqrt();
}

/// x·weight + bias, where both are first given `shape`.
Tensor affine(Tensor x, const MaybeTensor& weight, const MaybeTensor& bias, c10::IntArrayRef shape) {
  if (given(weight)) x = x * weight.value().reshape(shape);
  return given(bias) ? x + bias.value().reshape(shape) : x;
}

/// The shape in which one number for each channel broadcasts against `x`.
std::vector<int64_t> by_channel(const Tensor& x) {
  std::vector<int64_t> shape(x.dim() - 1, 1);
  shape.at(0) = x.size(1);
  return shape;
}

std::vector<int64_t> last_axes(size_t count) {
  std::vector<int64_t> axes(count);
  std::iota(axes.begin(), axes.end(), -static_cast<int64_t>(count));
  return axes;
}

// The normalisations save their mean and deviation as constants, which makes their third derivatives wrong.

Tensor written_layer_norm(const Tensor& x, c10::IntArrayRef shape, const MaybeTensor& weight,
                          const MaybeTensor& bias, double epsilon, bool /*cudnn*/) {
  TORCH_CHECK(x.dim() >= std::ssize(shape) && x.sizes().slice(x.dim() - shape.size()) == shape,
              "layer_norm over ", shape, " was given a tensor of shape ", x.sizes());
  return affine(standardised(x, last_axes(shape.size()), epsilon), weight, bias, shape);
}

Tensor written_group_norm(const Tensor& x, int64_t groups, const MaybeTensor& weight, const MaybeTensor& bias,
                          double epsilon, bool /*cudnn*/) {
  const auto grouped = x.unflatten(1, {groups, -1}).flatten(2);
  return affine(standardised(grouped, 2, epsilon).reshape(x.sizes()), weight, bias, by_channel(x));
}

/// instance_norm comes here too.
Tensor written_batch_norm(const Tensor& x, const MaybeTensor& weight, const MaybeTensor& bias,
                          const MaybeTensor& mean, const MaybeTensor& variance, bool training,
                          double momentum, double epsilon, bool cudnn) {
  const auto shape = by_channel(x);
  if (!training) {
    TORCH_CHECK(given(mean) && given(variance), "batch_norm needs running statistics in evaluation");
    return affine((x - mean.value().reshape(shape)) * (variance.value().reshape(shape) + epsilon).rsqrt(),
                  weight, bias, shape);
  }
  if (given(mean)) {
    const Unwritten unwritten;
    const torch::NoGradGuard no_gradients;
    // It updates the statistics, but does not declare that it writes to them.
    const auto new_mean = mean.value().clone(), new_variance = variance.value().clone();
    at::batch_norm(x, {}, {}, new_mean, new_variance, true, momentum, epsilon, cudnn);
    mean.value().copy_(new_mean);
    variance.value().copy_(new_variance);
  }
  auto axes = last_axes(x.dim() - 2);
  axes.push_back(0);
  return affine(standardised(x, axes, epsilon), weight, bias, shape);
}

Tensor written_rms_norm(const Tensor& x, c10::IntArrayRef shape, const MaybeTensor& weight,
                        std::optional<double> epsilon) {
  const double least = x.scalar_type() == torch::kDouble ? std::numeric_limits<double>::epsilon()
                                                         : std::numeric_limits<float>::epsilon();
  const auto scale = (x.square().mean(last_axes(shape.size()), true) + epsilon.value_or(least)).rsqrt();
  return affine(x * scale, weight, {}, shape);
}

Tensor written_weight_norm(const Tensor& direction, const Tensor& length, int64_t axis) {
  return direction * (length / at::norm_except_dim(direction, 2, axis));
}

/// LibTorch's has a NaN second derivative once the two are far apart.
Tensor written_logaddexp(const Tensor& a, const Tensor& b) {
  return torch::stack(torch::broadcast_tensors({a, b.to(a.device())})).logsumexp(0);
}

/// LibTorch's second derivative multiplies an exp(x) that has overflowed by zero.
Tensor written_elu(const Tensor& x, const at::Scalar& alpha, const at::Scalar& scale,
                   const at::Scalar& input_scale) {
  return torch::where(x > 0, x, (x.clamp_max(0) * input_scale).expm1() * alpha) * scale;
}

Tensor written_celu(const Tensor& x, const at::Scalar& alpha) {
  return written_elu(x, alpha, 1, 1 / alpha.toDouble());
}

Tensor written_mish(const Tensor& x) { return x * torch::softplus(x).tanh(); }

/// LibTorch's has no second derivative.
Tensor written_hardsigmoid(const Tensor& x) { return (x / 6 + 0.5).clamp(0, 1); }

/// LibTorch's second derivative takes the logarithm of zero.
Tensor written_logcumsumexp(const Tensor& x, int64_t axis) {
  const auto later = torch::ones({x.size(axis), x.size(axis)}, x.options().dtype(torch::kBool)).triu(1);
  return x.movedim(axis, -1).unsqueeze(-2).masked_fill(later, -INFINITY).logsumexp(-1).movedim(-1, axis);
}

/// The fused kernels have no second derivative.
Tensor written_attention(const Tensor& query, const Tensor& key, const Tensor& value, const MaybeTensor& mask,
                         double dropout, bool causal, std::optional<double> scale, bool grouped) {
  auto bias = mask;
  if (given(mask) && !mask.value().is_floating_point())
    bias = torch::zeros(mask.value().sizes(), query.options())
               .masked_fill(mask.value().logical_not(), -INFINITY);
  return std::get<0>(
      at::_scaled_dot_product_attention_math(query, key, value, bias, dropout, causal, {}, scale, grouped));
}

Tensor written_bilinear(const Tensor& a, const Tensor& b, const Tensor& weight, const MaybeTensor& bias) {
  const auto projected = a.matmul(weight.transpose(0, 1).flatten(1)).unflatten(-1, {weight.size(0), -1});
  return affine((projected * b.unsqueeze(-2)).sum(-1), {}, bias, weight.size(0));
}

/// On a GPU LibTorch fuses the draw with the product.
Tensor written_dropout(const Tensor& x, double chance, bool training) {
  TORCH_CHECK(chance >= 0 && chance <= 1, "dropout needs a probability from 0 to 1, not ", chance);
  if (!training || chance == 0) return x;
  return x * torch::empty_like(x).bernoulli_(1 - chance).div_(chance == 1 ? 1 : 1 - chance);
}

/// LibTorch's writes through views, which hides that it only moves entries.
Tensor written_circular_pad(const Tensor& x, c10::IntArrayRef margins) {
  auto padded = x;
  for (int64_t axis = -1; -2 * axis <= std::ssize(margins); --axis) {
    const auto before = margins[-2 * axis - 2], after = margins[-2 * axis - 1], size = x.size(axis);
    if (std::min(before, after) < 0 || std::max(before, after) > size) {
      const Unwritten unwritten;
      return at::_pad_circular(x, margins);
    }
    std::vector parts{padded};
    if (before > 0) parts.insert(parts.begin(), padded.narrow(axis, size - before, before));
    if (after > 0) parts.push_back(padded.narrow(axis, 0, after));
    padded = torch::cat(parts, axis);
  }
  return padded;
}

Tensor written_mse_loss(const Tensor& a, const Tensor& b, int64_t reduction) {
  auto squares = (a - b).square();
  if (reduction == at::Reduction::None) return squares;
  return reduction == at::Reduction::Mean ? squares.mean() : squares.sum();
}

// A solver takes all its right-hand sides at once, though it keeps them apart. As a product with the inverse,
// that shows, and so does the linear map.

Tensor identity_like(const Tensor& A) { return torch::eye(A.size(-1), A.options()).expand(A.sizes()); }

Tensor written_solve(const Tensor& A, const Tensor& B, bool left) {
  const auto inverse = at::linalg_inv(A);
  const bool vectors = B.dim() == 1 || (B.dim() + 1 == A.dim() && B.sizes() == A.sizes().slice(0, B.dim()));
  if (vectors && left) return inverse.matmul(B.unsqueeze(-1)).squeeze(-1);
  return left ? inverse.matmul(B) : B.matmul(inverse);
}

Tensor written_solve_triangular(const Tensor& A, const Tensor& B, bool upper, bool left, bool unit_diagonal) {
  const auto inverse = [&] {
    const Unwritten unwritten;
    return at::linalg_solve_triangular(A, identity_like(A), upper, true, unit_diagonal);
  }();
  return left ? inverse.matmul(B) : B.matmul(inverse);
}

Tensor written_cholesky_solve(const Tensor& B, const Tensor& factor, bool upper) {
  const auto inverse = [&] {
    const Unwritten unwritten;
    return at::cholesky_solve(identity_like(factor), factor, upper);
  }();
  return inverse.matmul(B);
}

Tensor written_lu_solve(const Tensor& LU, const Tensor& pivots, const Tensor& B, bool left, bool adjoint) {
  const auto inverse = [&] {
    const Unwritten unwritten;
    return at::linalg_lu_solve(LU, pivots, identity_like(LU), true, adjoint);
  }();
  return left ? inverse.matmul(B) : B.matmul(inverse);
}

// A norm has a kink at zero, and its square has none. So each norm is remembered, and its powers are taken
// from the sum under its root.

struct Root {
  Tensor value;
  int64_t version;
  double order;
  bool positive;                  // A root that has been scaled may be negative.
  std::function<Tensor()> power;  // value^order
};

thread_local std::vector<Root> known_roots;

int64_t version_of(const Tensor& x) { return x.is_inference() ? 0 : x._version(); }

std::optional<Root> root_behind(const Tensor& x) {
  for (const auto& root : known_roots) {
    if (root.value.is_same(x) && root.version == version_of(x)) return root;
  }
  return std::nullopt;
}

Tensor remember_root(const Tensor& value, double order, bool positive, std::function<Tensor()> power) {
  known_roots.push_back({value, version_of(value), order, positive, std::move(power)});
  return value;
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
Tensor scaled_root(const Tensor& result, const Root& root, const Tensor& factor, double sign) {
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

/// The key is also on wherever draws are fixed, and then calls go through as they are.
template <auto written>
struct IfDecomposing;
template <typename... Arguments, Tensor (*written)(Arguments...)>
struct IfDecomposing<written> {
  static Tensor call(Arguments... arguments) {
    if (decomposing) return written(arguments...);
    const Unwritten unwritten;
    torch::jit::Stack stack{arguments...};
    operation.value().callBoxed(stack);
    return stack.front().toTensor();
  }
  static inline std::optional<c10::OperatorHandle> operation;
};

template <auto written>
void decompose(torch::Library& library, const char* name, const char* overload = "") {
  const auto handle =
      c10::Dispatcher::singleton().findSchemaOrThrow((std::string("aten::") + name).c_str(), overload);
  IfDecomposing<written>::operation = handle;
  library.impl(c10::toString(handle.operator_name()).c_str(), &IfDecomposing<written>::call);
}

TORCH_LIBRARY_IMPL(aten, DeferredInit, library) {
  decompose<written_layer_norm>(library, "layer_norm");
  decompose<written_group_norm>(library, "group_norm");
  decompose<written_batch_norm>(library, "batch_norm");
  decompose<written_rms_norm>(library, "rms_norm");
  decompose<written_weight_norm>(library, "_weight_norm");
  decompose<written_logaddexp>(library, "logaddexp");
  decompose<written_mish>(library, "mish");
  decompose<written_hardsigmoid>(library, "hardsigmoid");
  decompose<written_logcumsumexp>(library, "logcumsumexp");
  decompose<written_elu>(library, "elu");
  decompose<written_celu>(library, "celu");
  decompose<written_attention>(library, "scaled_dot_product_attention");
  decompose<written_bilinear>(library, "bilinear");
  decompose<written_dropout>(library, "dropout");
  decompose<written_circular_pad>(library, "_pad_circular");
  decompose<written_mse_loss>(library, "mse_loss");
  decompose<written_solve>(library, "linalg_solve");
  decompose<written_solve_triangular>(library, "linalg_solve_triangular");
  decompose<written_cholesky_solve>(library, "cholesky_solve");
  decompose<written_lu_solve>(library, "linalg_lu_solve");
  decompose<written_vector_norm>(library, "linalg_vector_norm");
  decompose<written_norm>(library, "norm", "ScalarOpt_dim");
  decompose<written_cdist>(library, "cdist");
  decompose<written_pow>(library, "pow", "Tensor_Scalar");
  decompose<written_mul>(library, "mul", "Tensor");
  decompose<written_div>(library, "div", "Tensor");
}

}  // namespace

Decompositions::Decompositions()
    : included_(intercepting_key),
      earlier_roots_(known_roots.size()),
      outer_(std::exchange(decomposing, true)) {}

Decompositions::~Decompositions() {
  known_roots.resize(earlier_roots_);
  decomposing = outer_;
}

bool Decompositions::covers(const c10::OperatorHandle& handle) {
  return decomposing && handle.hasKernelForDispatchKey(intercepting_key) &&
         !handle.schema().argumentIndexWithName("generator") &&
         !c10::impl::tls_is_dispatch_key_excluded(intercepting_key);
}

}  // namespace harmonium::detail
