// Elementary functions on vectors. Highway's own hold on a limited range; these treat zeros, infinities and
// NaN as LibTorch does. Included once for each SIMD target, so the guard toggles.
#if defined(HARMONIUM_KERNELS_FUNCTIONS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef HARMONIUM_KERNELS_FUNCTIONS_INL
#undef HARMONIUM_KERNELS_FUNCTIONS_INL
#else
#define HARMONIUM_KERNELS_FUNCTIONS_INL
#endif

#include <numbers>

#include "kernels/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {

template <typename T>
struct Functions {
  using V = Vector<T>;

  static HWY_INLINE V all(double value) { return hn::Set(Tag<T>(), static_cast<T>(value)); }
  static HWY_INLINE V keeping_nan(V x, V y) { return hn::IfThenElse(hn::IsNaN(x), x, y); }

  static HWY_INLINE V exp(V x) {
    constexpr double overflows = sizeof(T) == 4 ? 89 : 710;
    return keeping_nan(x, hn::Exp(Tag<T>(), hn::Min(x, all(overflows))));
  }

  static HWY_INLINE V log(V x) {
    const auto outside = hn::IfThenElse(hn::Lt(x, all(0)), hn::NaN(Tag<T>()), x);
    return hn::IfThenElse(hn::And(hn::Gt(x, all(0)), hn::IsFinite(x)), hn::Log(Tag<T>(), x),
                          hn::IfThenElse(hn::Eq(x, all(0)), hn::Neg(hn::Inf(Tag<T>())), outside));
  }

  /// The factor x/(y − 1) makes up for the rounding of y = 1 + x.
  static HWY_INLINE V log1p(V x) {
    const auto y = hn::Add(x, all(1));
    return hn::IfThenElse(hn::Or(hn::Eq(y, all(1)), hn::Eq(y, hn::Inf(Tag<T>()))), x,
                          hn::Mul(log(y), hn::Div(x, hn::Sub(y, all(1)))));
  }

  static HWY_INLINE V tanh(V x) { return keeping_nan(x, hn::Tanh(Tag<T>(), x)); }

  /// In float32, exp(−x) = 2ⁿ·exp(r) with |r| ≤ ½ log 2, and r's series. Beside 1 it needs no subnormal
  /// numbers.
  static HWY_INLINE V sigmoid(V x) {
    if constexpr (sizeof(T) == 8) {
      return hn::Div(all(1), hn::Add(all(1), exp(hn::Neg(x))));
    } else {
      const auto y = hn::Min(hn::Max(x, all(-88.9)), all(80));
      // Adding 1.5·2²³ rounds to a whole number, and leaves that in the lowest bits.
      const auto shift = all(12582912 + 127), shifted = hn::NegMulAdd(y, all(std::numbers::log2e), shift);
      const auto n = hn::Sub(shifted, shift);
      const auto r = hn::MulAdd(n, all(2.12194440e-4), hn::NegMulSub(n, all(0.693359375), y));
      auto series = all(1.0 / 720);
      for (const double term : {1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1.0, 1.0})
        series = hn::MulAdd(series, r, all(term));
      const hn::RebindToUnsigned<Tag<T>> bits;
      const auto power = hn::BitCast(Tag<T>(), hn::ShiftLeft<23>(hn::BitCast(bits, shifted)));
      return keeping_nan(x, hn::Div(all(1), hn::MulAdd(series, power, all(1))));
    }
  }

  static HWY_INLINE V relu(V x) { return hn::IfThenZeroElse(hn::Lt(x, all(0)), x); }
  static HWY_INLINE V softplus(V x) { return hn::Add(relu(x), log1p(exp(hn::Neg(hn::Abs(x))))); }

  static HWY_INLINE V sign(V x) {
    return hn::IfThenElse(hn::Gt(x, all(0)), all(1), hn::IfThenElseZero(hn::Lt(x, all(0)), all(-1)));
  }

  /// x^(halves/2)
  static HWY_INLINE V power(V x, int halves) {
    if (halves < 0) x = hn::Div(all(1), x);
    auto y = halves % 2 != 0 ? hn::Sqrt(x) : x;
    for (int left = (std::abs(halves) - 1) / 2; left > 0; --left) y = hn::Mul(y, x);
    return y;
  }
};

}  // namespace harmonium::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
