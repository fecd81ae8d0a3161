// Transposing a tile. Included once for each SIMD target, so the guard toggles.
#if defined(HARMONIUM_KERNELS_TRANSPOSE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef HARMONIUM_KERNELS_TRANSPOSE_INL
#undef HARMONIUM_KERNELS_TRANSPOSE_INL
#else
#define HARMONIUM_KERNELS_TRANSPOSE_INL
#endif

#include <array>

#include "kernels/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {

/// A square of one 16-byte vector a side, by perfect shuffles.
template <typename D>
HWY_INLINE void transpose_square(D tag, const hn::TFromD<D>* from, int64_t from_stride, hn::TFromD<D>* to,
                                 int64_t to_stride) {
  constexpr auto side = static_cast<int64_t>(hn::MaxLanes(tag));
  std::array<hn::Vec<D>, side> x;
  for (int64_t i = 0; i < side; ++i) x[i] = hn::LoadU(tag, from + i * from_stride);
#if HWY_TARGET != HWY_SCALAR
  for (int64_t stage = 1; stage < side; stage *= 2) {
    const auto before = x;
    for (int64_t i = 0; i < side / 2; ++i) {
      x[2 * i] = hn::InterleaveLower(tag, before[i], before[i + side / 2]);
      x[2 * i + 1] = hn::InterleaveUpper(tag, before[i], before[i + side / 2]);
    }
  }
#endif
  for (int64_t i = 0; i < side; ++i) hn::StoreU(x[i], tag, to + i * to_stride);
}

#if HWY_MAX_BYTES >= 32
/// The same for one square above another, each in one half of the vectors.
template <typename T>
HWY_INLINE void transpose_two_squares(const T* from, int64_t from_stride, T* to, int64_t to_stride) {
  constexpr int64_t side = 16 / sizeof(T);
  const hn::FixedTag<T, 2 * side> tag;
  const hn::Half<decltype(tag)> half;
  std::array<hn::Vec<decltype(tag)>, side> x;
  for (int64_t i = 0; i < side; ++i)
    x[i] = hn::Combine(tag, hn::LoadU(half, from + (i + side) * from_stride),
                       hn::LoadU(half, from + i * from_stride));
  for (int64_t stage = 1; stage < side; stage *= 2) {
    const auto before = x;
    for (int64_t i = 0; i < side / 2; ++i) {
      x[2 * i] = hn::InterleaveLower(tag, before[i], before[i + side / 2]);
      x[2 * i + 1] = hn::InterleaveUpper(tag, before[i], before[i + side / 2]);
    }
  }
  for (int64_t i = 0; i < side; ++i) hn::StoreU(x[i], tag, to + i * to_stride);
}
#endif

/// to[j, i] = from[i, j] for `rows` by `columns` entries.
template <typename T>
HWY_INLINE void transpose(const T* from, int64_t from_stride, int64_t rows, int64_t columns, T* to,
                          int64_t to_stride) {
  const hn::CappedTag<T, 16 / sizeof(T)> tag;
  constexpr auto side = static_cast<int64_t>(hn::MaxLanes(tag));
  const int64_t whole_rows = rows / side * side, whole_columns = columns / side * side;
  int64_t done = 0;
#if HWY_MAX_BYTES >= 32
  for (; done + 2 * side <= rows; done += 2 * side) {
    for (int64_t j = 0; j < whole_columns; j += side)
      transpose_two_squares(from + done * from_stride + j, from_stride, to + j * to_stride + done, to_stride);
  }
#endif
  for (int64_t i = done; i < whole_rows; i += side) {
    for (int64_t j = 0; j < whole_columns; j += side)
      transpose_square(tag, from + i * from_stride + j, from_stride, to + j * to_stride + i, to_stride);
  }
  for (int64_t i = whole_columns < columns ? 0 : whole_rows; i < rows; ++i) {
    for (int64_t j = i < whole_rows ? whole_columns : 0; j < columns; ++j)
      to[j * to_stride + i] = from[i * from_stride + j];
  }
}

}  // namespace harmonium::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
