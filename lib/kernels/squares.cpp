#include "kernels/squares.hpp"

#include <algorithm>

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/squares.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {
namespace {

template <typename T>
void forward(const SquaresProblem<T>& p, int64_t begin, int64_t end, T* y) {
  const Tag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  const int64_t size = end - begin;
  // Summing a few rows before they join y spares stores, and rounding.
  constexpr int64_t rows_at_once = 8;
  std::fill_n(y + begin, size, T{0});
  for (int64_t first = 0; first < p.rows; first += rows_at_once) {
    const int64_t last = std::min(p.rows, first + rows_at_once);
    for (int64_t k = 0; k < size; k += lanes) {
      auto sum = hn::Zero(tag);
      for (int64_t d = first; d < last; ++d) {
        const auto entries = load_padded(p.matrix + d * p.columns + begin, k, size);
        sum = hn::MulAdd(hn::Mul(entries, entries), hn::Set(tag, p.x[d]), sum);
      }
      store_part(hn::Add(sum, load_padded(y + begin, k, size)), y + begin, k, size);
    }
  }
}

template <typename T>
void backward(const SquaresProblem<T>& p, const T* by_y, int64_t begin, int64_t end, T* by_x, T* by_matrix) {
  const Tag<T> tag;
  for (int64_t d = begin; d < end; ++d) {
    const auto twice_x = hn::Set(tag, 2 * p.x[d]);
    auto sum = hn::Zero(tag);
    for (int64_t k = 0; k < p.columns; k += static_cast<int64_t>(hn::Lanes(tag))) {
      const auto entries = load_padded(p.matrix + d * p.columns, k, p.columns);
      const auto pulled = hn::Mul(entries, load_padded(by_y, k, p.columns));
      sum = hn::MulAdd(pulled, entries, sum);
      store_part(hn::Mul(pulled, twice_x), by_matrix + d * p.columns, k, p.columns);
    }
    by_x[d] = hn::ReduceSum(tag, sum);
  }
}

}  // namespace
}  // namespace harmonium::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace harmonium::kernels {

template <typename T>
void weighted_squares(const SquaresProblem<T>& problem, int64_t begin, int64_t end, T* y) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(forward<T>)(problem, begin, end, y);
}

template <typename T>
void weighted_squares_backward(const SquaresProblem<T>& problem, const T* by_y, int64_t begin, int64_t end,
                               T* by_x, T* by_matrix) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(backward<T>)(problem, by_y, begin, end, by_x, by_matrix);
}

template void weighted_squares(const SquaresProblem<float>&, int64_t, int64_t, float*);
template void weighted_squares(const SquaresProblem<double>&, int64_t, int64_t, double*);
template void weighted_squares_backward(const SquaresProblem<float>&, const float*, int64_t, int64_t, float*,
                                        float*);
template void weighted_squares_backward(const SquaresProblem<double>&, const double*, int64_t, int64_t,
                                        double*, double*);

}  // namespace harmonium::kernels
#endif
