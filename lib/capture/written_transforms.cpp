// Fourier transforms as products with matrices of cosines and sines. Each complex result is remembered with
// its real and imaginary parts, and what reads it reads those. The record then has only real linear maps, and
// drops the complex steps that nothing needs.
#include <numbers>

#include "capture/written_out.hpp"

namespace harmonium::detail {
namespace {

using Parts = Remembered::Parts;

/// Past this length of an axis, the matrix would take far more work than the fast transform.
constexpr int64_t longest_transform = 256;

// An undefined tensor is zero.
Tensor plus(const Tensor& a, const Tensor& b, double sign) {
  return !b.defined() ? a : a.defined() ? a.add(b, sign) : b * sign;
}
Tensor times(const Tensor& a, const Tensor& b) { return a.defined() && b.defined() ? a * b : Tensor(); }

Tensor complex_from(const Parts& parts) {
  const auto [real, imaginary] = parts;
  return Remembered::as(at::complex(real, imaginary.defined() ? imaginary : at::zeros_like(real)), parts);
}

/// Σⱼ xⱼ·exp(sign·2πi·jk/n) along an axis, for k below `count`.
Parts transformed(const Parts& x, int64_t axis, int64_t n, int64_t count, double sign) {
  const auto options = x.real.options();
  const auto angles =
      at::outer(at::arange(x.real.size(axis), options), at::arange(count, options)).remainder(n) *
      (sign * 2 * std::numbers::pi / static_cast<double>(n));
  const auto cosines = angles.cos(), sines = angles.sin();
  const auto along = [&](const Tensor& part, const Tensor& matrix) {
    return part.defined() ? part.movedim(axis, -1).matmul(matrix).movedim(-1, axis) : part;
  };
  return {plus(along(x.real, cosines), along(x.imaginary, sines), -1),
          plus(along(x.real, sines), along(x.imaginary, cosines), 1)};
}

/// Along each of `axes`, of which the last goes from or to `last` entries. Mode 1 divides by √n, and 2 by n.
Parts transformed(Parts x, c10::IntArrayRef axes, int64_t last, int64_t count, int64_t mode, double sign) {
  double size = 1;
  for (const auto axis : axes) {
    const auto n = axis == axes.back() ? last : x.real.size(axis);
    x = transformed(x, axis, n, axis == axes.back() ? count : n, sign);
    size *= static_cast<double>(n);
  }
  const double scale = std::pow(size, -0.5 * static_cast<double>(mode));
  return mode == 0 ? x : Parts{x.real * scale, x.imaginary * scale};
}

bool is_short(const Tensor& x, c10::IntArrayRef axes) {
  return !axes.empty() &&
         std::ranges::all_of(axes, [&](int64_t axis) { return x.size(axis) <= longest_transform; });
}

Tensor written_r2c(const Tensor& x, c10::IntArrayRef axes, int64_t mode, bool one_sided) {
  const Unwritten unwritten;
  if (!is_short(x, axes)) return at::_fft_r2c(x, axes, mode, one_sided);
  const auto n = x.size(axes.back());
  return complex_from(transformed({x, {}}, axes, n, one_sided ? n / 2 + 1 : n, mode, -1));
}

Tensor written_c2c(const Tensor& z, c10::IntArrayRef axes, int64_t mode, bool forward) {
  const Unwritten unwritten;
  const auto parts = Remembered::of(z).parts;
  if (!parts || !is_short(z, axes)) return at::_fft_c2c(z, axes, mode, forward);
  const auto n = z.size(axes.back());
  return complex_from(transformed(*parts, axes, n, n, mode, forward ? -1 : 1));
}

Tensor written_c2r(const Tensor& z, c10::IntArrayRef axes, int64_t mode, int64_t n) {
  const Unwritten unwritten;
  const auto parts = Remembered::of(z).parts;
  if (!parts || !is_short(z, axes) || z.size(axes.back()) != n / 2 + 1) return at::_fft_c2r(z, axes, mode, n);
  // Each frequency stands for its mirror image too, unless it is its own.
  std::vector<int64_t> shape(z.dim(), 1);
  shape[axes.back()] = -1;
  const auto counts =
      ((2 * at::arange(n / 2 + 1, parts->real.options())).remainder(n).sign() + 1).view(shape);
  return transformed({parts->real * counts, times(parts->imaginary, counts)}, axes, n, n, mode, 1).real;
}

/// A transform along several axes first makes its real operand complex.
Tensor written_to(const Tensor& x, torch::ScalarType type, bool non_blocking, bool copy,
                  std::optional<at::MemoryFormat> format) {
  const Unwritten unwritten;
  auto result = x.to(type, non_blocking, copy, format);
  if (x.is_complex() || !result.is_complex() || c10::toRealValueType(type) != x.scalar_type()) return result;
  return Remembered::as(result, Parts{x.clone(), {}});  // The copy is safe from later writes to x.
}

/// The inverse transform of real values is the conjugate of the forward one.
Tensor written_conj(const Tensor& z) {
  const Unwritten unwritten;
  const auto parts = Remembered::of(z).parts;
  return parts ? Remembered::as(z.conj(), Parts{parts->real, plus({}, parts->imaginary, -1)}) : z.conj();
}

Tensor written_abs(const Tensor& z) {
  const Unwritten unwritten;
  const auto parts = Remembered::of(z).parts;
  if (!parts) return z.abs();
  return Remembered::as(z.abs(), Remembered::Root{2, true, [x = *parts] {
                                                    return plus(x.real.square(),
                                                                times(x.imaginary, x.imaginary), 1);
                                                  }});
}

/// A part stays a view of z, which may be written to. It counts as its own first root, so that its powers and
/// products are those of the real tensor.
template <bool imaginary>
Tensor written_part(const Tensor& z) {
  const Unwritten unwritten;
  auto view = imaginary ? at::imag(z) : at::real(z);
  const auto parts = Remembered::of(z).parts;
  const auto part = !parts ? Tensor() : imaginary ? parts->imaginary : parts->real;
  return part.defined() ? Remembered::as(view, Remembered::Root{1, false, [part] { return part.clone(); }})
                        : view;
}

TORCH_LIBRARY_IMPL(aten, DeferredInit, library) {
  decompose<written_r2c>(library, "_fft_r2c");
  decompose<written_c2c>(library, "_fft_c2c");
  decompose<written_c2r>(library, "_fft_c2r");
  decompose<written_to>(library, "to", "dtype");
  decompose<written_conj>(library, "conj");
  decompose<written_abs>(library, "abs");
  decompose<written_part<false>>(library, "real");
  decompose<written_part<true>>(library, "imag");
}

}  // namespace

Tensor product_by_parts(const Tensor& a, const Tensor& b) {
  const auto first = Remembered::of(a).parts, second = Remembered::of(b).parts;
  if (!first && !second) return {};
  const auto split = [](const Tensor& x) {
    return x.is_complex() ? Parts{at::real(x), at::imag(x)} : Parts{x, {}};
  };
  // A plain number would lose its standing in the promotion of types.
  for (const auto& factor : {a, b}) {
    if (factor.is_complex() && factor.unsafeGetTensorImpl()->is_wrapped_number()) return {};
  }
  const auto x = first ? *first : split(a), y = second ? *second : split(b);
  return complex_from({plus(x.real * y.real, times(x.imaginary, y.imaginary), -1),
                       plus(times(x.real, y.imaginary), times(x.imaginary, y.real), 1)});
}

}  // namespace harmonium::detail
