#include "capture/decompositions.hpp"

#include <torch/library.h>
#include <torch/utils.h>

#include "capture/written_out.hpp"

namespace harmonium::detail {
namespace {

using MaybeTensor = std::optional<Tensor>;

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
}

}  // namespace

thread_local bool decomposing = false;

namespace {

int64_t version_of(const Tensor& x) { return x.is_inference() ? 0 : x._version(); }

}  // namespace

std::vector<Remembered>& Remembered::all() {
  thread_local std::vector<Remembered> known;
  return known;
}

Remembered Remembered::of(const Tensor& x) {
  for (const auto& known : all()) {
    if (known.value.is_same(x) && known.version == version_of(x)) return known;
  }
  return {};
}

Tensor Remembered::as(const Tensor& value, Root root) {
  return all().emplace_back(value, version_of(value), std::move(root)).value;
}

Tensor Remembered::as(const Tensor& value, Parts parts) {
  return all().emplace_back(value, version_of(value), std::nullopt, std::move(parts)).value;
}

Decompositions::Decompositions()
    : included_(intercepting_key),
      earlier_(Remembered::all().size()),
      outer_(std::exchange(decomposing, true)) {}

Decompositions::~Decompositions() {
  Remembered::all().resize(earlier_);
  decomposing = outer_;
}

bool Decompositions::covers(const c10::OperatorHandle& handle) {
  return decomposing && handle.hasKernelForDispatchKey(intercepting_key) &&
         !handle.schema().argumentIndexWithName("generator") &&
         !c10::impl::tls_is_dispatch_key_excluded(intercepting_key);
}

}  // namespace harmonium::detail
