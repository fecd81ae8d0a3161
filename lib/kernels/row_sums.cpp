#include "kernels/row_sums.hpp"

#include <algorithm>
#include <bit>

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/row_sums.cpp"
#include <hwy/foreach_target.h>

#include "kernels/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {
namespace {

/// Copies `count` columns from `first` into aligned rows, which then stay in the cache.
template <typename T>
void fill_panel(const MatrixView<T>& matrix, bool add_transpose, int64_t first, int64_t count,
                T* HWY_RESTRICT panel) {
  constexpr int64_t width = product_block<T>, tile = 64;
  const bool across = add_transpose || matrix.transposed, along = add_transpose || !matrix.transposed;
  for (int64_t top = 0; top < matrix.rows; top += tile) {
    const int64_t bottom = std::min(matrix.rows, top + tile);
    if (count < width) std::fill(panel + top * width, panel + bottom * width, T{0});
    if (across)
      transpose(matrix.data + first * matrix.rows + top, matrix.rows, count, bottom - top,
                panel + top * width, width);
    for (int64_t k = top; along && k < bottom; ++k) {
      const T* row = matrix.data + k * matrix.columns + first;
      for (int64_t j = 0; j < count; ++j) panel[k * width + j] = (across ? panel[k * width + j] : 0) + row[j];
    }
  }
}

template <typename T>
void sum_rows(const Ones& ones, const MatrixView<T>& matrix, bool add_transpose, int64_t begin, int64_t end,
              T* product) {
  const Tag<T> tag;
  constexpr int64_t width = product_block<T>;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  const auto panel = hwy::AllocateAligned<T>(matrix.rows * width);
  for (int64_t task = begin; task < end; ++task) {
    const int64_t first = task * width, count = std::min(width, matrix.columns - first);
    fill_panel(matrix, add_transpose, first, count, panel.get());
    for (size_t row = 0; row + 1 < ones.starts.size(); ++row) {
      T* out = product + static_cast<int64_t>(row) * matrix.columns + first;
      for (int64_t j = 0; j < count; j += 4 * lanes) {
        auto a = hn::Zero(tag), b = a, c = a, d = a;
        for (int64_t i = ones.starts[row]; i < ones.starts[row + 1]; ++i) {
          const T* term = panel.get() + ones.columns[i] * width + j;
          a = hn::Add(a, hn::Load(tag, term));
          b = hn::Add(b, hn::Load(tag, term + lanes));
          c = hn::Add(c, hn::Load(tag, term + 2 * lanes));
          d = hn::Add(d, hn::Load(tag, term + 3 * lanes));
        }
        store_part(a, out, j, count);
        if (j + lanes < count) store_part(b, out, j + lanes, count);
        if (j + 2 * lanes < count) store_part(c, out, j + 2 * lanes, count);
        if (j + 3 * lanes < count) store_part(d, out, j + 3 * lanes, count);
      }
    }
  }
}

int64_t count_ones(const std::vector<uint32_t>& words) {
  int64_t total = 0;
  for (const auto word : words) total += std::popcount(word);
  return total;
}

}  // namespace
}  // namespace harmonium::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace harmonium::kernels {

Ones list_ones(const std::vector<uint32_t>& words, int64_t rows, int64_t most) {
  HWY_EXPORT_T(counting, count_ones);
  const int64_t total = HWY_DYNAMIC_DISPATCH_T(counting)(words);
  if (total > most) return {};
  Ones ones{{0}, std::vector<int32_t>(total)};
  for (int64_t row = 0, next = 0; row < rows; ++row) {
    for (int64_t w = 0; w * rows < std::ssize(words); ++w) {
      for (auto word = words[w * rows + row]; word != 0; word &= word - 1)
        ones.columns[next++] = static_cast<int32_t>(w * word_bits + std::countr_zero(word));
    }
    ones.starts.push_back(next);
  }
  return ones;
}

template <typename T>
void row_sums(const Ones& ones, const MatrixView<T>& matrix, bool add_transpose, int64_t begin, int64_t end,
              T* product) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(sum_rows<T>)(ones, matrix, add_transpose, begin, end, product);
}

template void row_sums(const Ones&, const MatrixView<float>&, bool, int64_t, int64_t, float*);
template void row_sums(const Ones&, const MatrixView<double>&, bool, int64_t, int64_t, double*);

}  // namespace harmonium::kernels
#endif
