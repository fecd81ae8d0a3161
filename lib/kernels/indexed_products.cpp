#include "kernels/indexed_products.hpp"

#include <algorithm>
#include <utility>

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/indexed_products.cpp"
#include <hwy/foreach_target.h>

#include "kernels/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t vectors = 4;
constexpr int64_t targets_at_once = 128;
template <typename T>
constexpr auto lanes = static_cast<int64_t>(hn::MaxLanes(Tag<T>()));
template <typename T>
constexpr int64_t tile_rows = vectors * lanes<T>;

template <typename T>
int64_t tile_height() {
  return tile_rows<T>;
}

template <typename T>
void fill(const T* from, int64_t row_stride, int64_t column_stride, int64_t rows, int64_t begin, int64_t end,
          T* tile) {
  constexpr int64_t step = 192, height = tile_rows<T>;
  for (int64_t first = begin; first < end; first += step) {
    const auto count = std::min(step, end - first);
    T* to = tile + first * height;
    // The rows that fill up the last vectors must hold numbers that are quick to multiply.
    for (int64_t j = 0; rows < height && j < count; ++j) {
      for (int64_t k = rows / lanes<T>; k < (rows <= lanes<T> ? 1 : vectors); ++k)
        hn::StoreU(hn::Zero(Tag<T>()), Tag<T>(), to + j * height + k * lanes<T>);
    }
    if (column_stride == 1) {
      transpose(from + first, row_stride, rows, count, to, height);
      continue;
    }
    for (int64_t j = 0; j < count; ++j) {
      for (int64_t i = 0; i < rows; ++i)
        to[j * height + i] = from[i * row_stride + (first + j) * column_stride];
    }
  }
}

enum class Parts : uint8_t { both, tile, numbers };

/// One entry of a factor, for all the rows of the tile.
template <typename T, Parts parts>
struct Entry {
  HWY_INLINE Entry(const IndexedFactor<T>& factor, int64_t e)
      : column(parts == Parts::numbers ? nullptr : factor.tile + factor.columns[e] * tile_rows<T>),
        number(parts == Parts::tile ? T{0} : factor.numbers[factor.places[e] * factor.stride]) {}

  HWY_INLINE Vector<T> operator[](int64_t k) const {
    const Tag<T> tag;
    if constexpr (parts == Parts::numbers) {
      return hn::Set(tag, number);
    } else {
      const auto x = hn::LoadU(tag, column + k * lanes<T>);
      return parts == Parts::tile ? x : hn::Add(x, hn::Set(tag, number));
    }
  }

  const T* column;
  T number;
};

template <typename V>
HWY_INLINE V plus_product(V total, V a) {
  return hn::Add(total, a);
}
template <typename V>
HWY_INLINE V plus_product(V total, V a, V b) {
  return hn::MulAdd(a, b, total);
}
template <typename V>
HWY_INLINE V plus_product(V total, V a, V b, V c) {
  return hn::MulAdd(hn::Mul(a, b), c, total);
}

template <typename T, size_t count, typename... Entries>
HWY_INLINE void add_entry(std::array<Vector<T>, count>& totals, const Entries&... entries) {
#pragma GCC unroll 4
  for (size_t k = 0; k < count; ++k) totals[k] = plus_product(totals[k], entries[static_cast<int64_t>(k)]...);
}

/// Writes the targets [begin, end) as a tile, of which `count` vectors of rows are in use.
template <typename T, int64_t count, Parts... parts, size_t... i>
void sum_entries(const IndexedSums<T>& sums, int64_t begin, int64_t end, T* HWY_RESTRICT tile,
                 std::index_sequence<i...> /*factors*/) {
  const Tag<T> tag;
  const std::array factors{sums.factors[i]...};
  for (int64_t t = begin; t < end; ++t, tile += tile_rows<T>) {
    std::array<Vector<T>, count> totals;
    totals.fill(hn::Zero(tag));
    for (int64_t e = sums.starts[t], last = sums.starts[t + 1]; e < last; ++e)
      add_entry<T>(totals, Entry<T, parts>(factors[i], e)...);
#pragma GCC unroll 4
    for (int64_t k = 0; k < count; ++k) hn::StoreU(totals[k], tag, tile + k * lanes<T>);
  }
}

/// Calls the loop for the factors' parts, of which `known` are the first.
template <typename T, Parts... known>
void sum_by_parts(const IndexedSums<T>& sums, int64_t begin, int64_t end, T* tile) {
  constexpr auto count = sizeof...(known);
  if constexpr (count > 0) {
    constexpr auto all = std::make_index_sequence<count>();
    if (count == sums.factors.size() && sums.rows <= lanes<T>)
      return sum_entries<T, 1, known...>(sums, begin, end, tile, all);
    if (count == sums.factors.size()) return sum_entries<T, vectors, known...>(sums, begin, end, tile, all);
  }
  if constexpr (count < 3) {
    const auto& next = sums.factors[count];
    if constexpr (((known == Parts::both) && ...)) {
      if (next.tile && next.numbers) return sum_by_parts<T, known..., Parts::both>(sums, begin, end, tile);
    }
    if constexpr (((known != Parts::numbers) && ...)) {
      if (next.tile) return sum_by_parts<T, known..., Parts::tile>(sums, begin, end, tile);
    }
    if constexpr (count > 0) sum_by_parts<T, known..., Parts::numbers>(sums, begin, end, tile);
  }
}

template <typename T>
void sum_targets(const IndexedSums<T>& sums, int64_t begin, int64_t end) {
  const Tag<T> tag;
  std::array<T, targets_at_once * tile_rows<T>> tile, turned;
  for (int64_t first = begin; first < end; first += targets_at_once) {
    const auto count = std::min(targets_at_once, end - first);
    sum_by_parts<T>(sums, first, first + count, tile.data());
    T* out = sums.out + first;
    if (sums.row_stride == 0) {
      for (int64_t t = 0; t < count; ++t) {
        auto total = hn::Zero(tag);
        for (int64_t k = 0; k < sums.rows; k += lanes<T>)
          total = hn::Add(total, load_padded(&tile[t * tile_rows<T>], k, sums.rows));
        out[t] = (sums.adds ? out[t] : 0) + hn::ReduceSum(tag, total);
      }
    } else if (!sums.adds) {
      transpose(tile.data(), tile_rows<T>, count, sums.rows, out, sums.row_stride);
    } else {
      transpose(tile.data(), tile_rows<T>, count, sums.rows, turned.data(), targets_at_once);
      for (int64_t row = 0; row < sums.rows; ++row) {
        for (int64_t t = 0; t < count; ++t)
          out[row * sums.row_stride + t] += turned[row * targets_at_once + t];
      }
    }
  }
}

}  // namespace
}  // namespace harmonium::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace harmonium::kernels {

template <typename T>
int64_t rows_in_tile() {
  HWY_EXPORT_T(height, tile_height<T>);
  return HWY_DYNAMIC_DISPATCH_T(height)();
}

template <typename T>
void fill_tile(const T* from, int64_t row_stride, int64_t column_stride, int64_t rows, int64_t begin,
               int64_t end, T* tile) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(fill<T>)(from, row_stride, column_stride, rows, begin, end, tile);
}

template <typename T>
void indexed_sums(const IndexedSums<T>& sums, int64_t begin, int64_t end) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(sum_targets<T>)(sums, begin, end);
}

template int64_t rows_in_tile<float>();
template int64_t rows_in_tile<double>();
template void fill_tile(const float*, int64_t, int64_t, int64_t, int64_t, int64_t, float*);
template void fill_tile(const double*, int64_t, int64_t, int64_t, int64_t, int64_t, double*);
template void indexed_sums(const IndexedSums<float>&, int64_t, int64_t);
template void indexed_sums(const IndexedSums<double>&, int64_t, int64_t);

}  // namespace harmonium::kernels
#endif
