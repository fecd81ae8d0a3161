// The exponentials that both passes of the flip kernel start from. Included once for each SIMD target.
#if defined(HARMONIUM_KERNELS_FLIP_EXPONENTIALS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef HARMONIUM_KERNELS_FLIP_EXPONENTIALS_INL
#undef HARMONIUM_KERNELS_FLIP_EXPONENTIALS_INL
#else
#define HARMONIUM_KERNELS_FLIP_EXPONENTIALS_INL
#endif

#include <numbers>

#include "kernels/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {

/// exp(±log_range) is a normal number, with room for one more factor of 2.
template <typename T>
constexpr T log_range = sizeof(T) == 4 ? 80 : 680;
/// Weights up to this size go through products, and larger ones through logarithms.
template <typename T>
constexpr T weight_limit = log_range<T> / 4;
/// No such weight brings a unit back from this far out, so clamping here changes nothing, and it keeps slow
/// subnormal numbers out of the loops.
template <typename T>
constexpr T input_limit = 2 * weight_limit<T>;

/// exp(−u), within the limits.
template <typename T>
Vector<T> odds_against(Vector<T> u) {
  const Tag<T> tag;
  return hn::Exp(tag, hn::Clamp(hn::Neg(u), hn::Set(tag, -input_limit<T>), hn::Set(tag, input_limit<T>)));
}

/// exp(−|x|), but never subnormal.
template <typename T>
HWY_INLINE Vector<T> lesser_odds(Vector<T> x) {
  const Tag<T> tag;
  return hn::Exp(tag, hn::Neg(hn::Min(hn::Abs(x), hn::Set(tag, log_range<T>))));
}

template <typename T>
constexpr T inverse_factorial(int n) {
  double value = 1;
  for (int i = 2; i <= n; ++i) value /= i;
  return static_cast<T>(value);
}

/// exp(±w) = 2^±n·(cosh r ± sinh r), where w = n·log 2 + r. Valid within `log_range`.
template <typename T>
HWY_INLINE void both_exponentials(Vector<T> w, T* up, T* down) {
  const Tag<T> tag;
  const hn::RebindToSigned<Tag<T>> integers;
  constexpr int last_term = sizeof(T) == 4 ? 3 : 6;
  // Adding this rounds to a whole number, and leaves that number in the low bits.
  const auto rounder = hn::Set(tag, T{1.5} * (uint64_t{1} << hwy::MantissaBits<T>()));
  const auto rounded = hn::MulAdd(w, hn::Set(tag, std::numbers::log2e_v<T>), rounder);
  const auto n = hn::Sub(rounded, rounder);
  // log 2 in two parts, the first short enough for its product to be exact.
  const auto r = hn::NegMulAdd(n, hn::Set(tag, static_cast<T>(-2.1219444005469058e-4)),
                               hn::NegMulAdd(n, hn::Set(tag, T{0.693359375}), w));
  const auto square = hn::Mul(r, r);
  auto even = hn::Set(tag, inverse_factorial<T>(2 * last_term));
  auto odd = hn::Set(tag, inverse_factorial<T>(2 * last_term + 1));
#pragma GCC unroll 6
  for (int term = last_term - 1; term >= 0; --term) {
    even = hn::MulAdd(even, square, hn::Set(tag, inverse_factorial<T>(2 * term)));
    odd = hn::MulAdd(odd, square, hn::Set(tag, inverse_factorial<T>(2 * term + 1)));
  }
  const auto exponent = hn::ShiftLeft<hwy::MantissaBits<T>()>(hn::BitCast(integers, rounded));
  hn::StoreU(hn::BitCast(tag, hn::Add(hn::BitCast(integers, hn::MulAdd(odd, r, even)), exponent)), tag, up);
  hn::StoreU(hn::BitCast(tag, hn::Sub(hn::BitCast(integers, hn::NegMulAdd(odd, r, even)), exponent)), tag,
             down);
}

/// Writes exp(w) and exp(−w) for `padded` entries, of which `size` are real, and returns the largest |w|.
template <typename T>
HWY_INLINE T exponentiate(const T* w, int64_t size, int64_t padded, T* up, T* down) {
  const Tag<T> tag;
  auto largest = hn::Zero(tag);
  for (int64_t k = 0; k < padded; k += static_cast<int64_t>(hn::Lanes(tag))) {
    const auto weight = load_padded(w, k, size);
    both_exponentials(weight, up + k, down + k);
    largest = hn::Max(largest, hn::IfThenElse(hn::IsNaN(weight), hn::Inf(tag), hn::Abs(weight)));
  }
  return hn::ReduceMax(tag, largest);
}

}  // namespace harmonium::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
