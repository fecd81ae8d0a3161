#include "kernels/bit_product.hpp"

#include <algorithm>
#include <array>

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/bit_product.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t group_bits = 4;
constexpr int64_t entries = 1 << group_bits;
constexpr int64_t groups_per_word = word_bits / group_bits;

template <typename T>
bool pack(const MatrixView<T>& x, T low, uint32_t* HWY_RESTRICT words) {
  const auto rows = x.rows;
  std::fill_n(words, (x.columns + word_bits - 1) / word_bits * rows, 0);
  uint32_t others = 0;
  for (int64_t column = 0; x.transposed && column < x.columns && others == 0; ++column) {
    const T* values = x.data + column * rows;
    uint32_t* word = words + column / word_bits * rows;
    const uint32_t bit = 1U << (column % word_bits);
    for (int64_t r = 0; r < rows; ++r) {
      word[r] |= values[r] == 1 ? bit : 0;
      others |= static_cast<uint32_t>(values[r] != 1) & static_cast<uint32_t>(values[r] != low);
    }
  }
  const Tag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  for (int64_t r = 0; !x.transposed && r < rows && others == 0; ++r) {
    for (int64_t column = 0; column < x.columns; column += lanes) {
      const auto values = load_padded(x.data + r * x.columns, column, x.columns);
      const auto ones = hn::Eq(values, hn::Set(tag, 1));
      const auto valid =
          static_cast<int64_t>(hn::CountTrue(tag, hn::Or(ones, hn::Eq(values, hn::Set(tag, low)))));
      others |= static_cast<uint32_t>(valid < (low == 0 ? lanes : std::min(lanes, x.columns - column)));
      uint64_t bits = 0;
      hn::StoreMaskBits(tag, ones, reinterpret_cast<uint8_t*>(&bits));
      words[column / word_bits * rows + r] |= static_cast<uint32_t>(bits << (column % word_bits));
    }
  }
  return others == 0;
}

/// Copies `count` rows by `columns` of the matrix into `tile`, whose rows are four vectors long. The rest of
/// its 32 rows are zero.
template <typename T>
void read_tile(const MatrixView<T>& matrix, int64_t row, int64_t count, int64_t column, int64_t columns,
               T* HWY_RESTRICT tile) {
  const Tag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  const int64_t width = 4 * lanes;
  constexpr int64_t line = 64 / sizeof(T);
  if (count < word_bits || columns < width) std::fill_n(tile, word_bits * width, T{0});
  const bool more = row + 2 * word_bits <= matrix.rows;
  for (int64_t k = 0; matrix.transposed && k < columns; ++k) {
    const T* source = matrix.data + (column + k) * matrix.rows + row;
    for (int64_t i = 0; more && i < word_bits; i += line) hwy::Prefetch(source + word_bits + line - 1 + i);
#pragma GCC unroll 8
    for (int64_t i = 0; i < count; ++i) tile[i * width + k] = source[i];
  }
  for (int64_t i = 0; !matrix.transposed && i < count; ++i) {
    const T* source = matrix.data + (row + i) * matrix.columns + column;
    for (int64_t k = 0; more && k <= columns; k += line)
      hwy::Prefetch(source + word_bits * matrix.columns + k);
    for (int64_t k = 0; k < columns; k += lanes)
      hn::Store(load_padded(source, k, columns), tag, tile + i * width + k);
  }
}

/// table[n] = Σᵢ (bit i of n ? 1 : low)·rows[i], over four rows of a tile.
template <typename T>
HWY_INLINE void tabulate(const T* HWY_RESTRICT rows, T low, T* HWY_RESTRICT table) {
  const Tag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  const int64_t width = 4 * lanes;
  for (int64_t k = 0; k < width; k += lanes) {
    const auto pair_sums = [&](int64_t i) HWY_ATTR {
      const auto a = hn::Load(tag, rows + i * width + k), b = hn::Load(tag, rows + (i + 1) * width + k);
      const auto low_a = hn::Mul(a, hn::Set(tag, low)), low_b = hn::Mul(b, hn::Set(tag, low));
      return std::array{hn::Add(low_a, low_b), hn::Add(a, low_b), hn::Add(low_a, b), hn::Add(a, b)};
    };
    const auto first = pair_sums(0), second = pair_sums(2);
#pragma GCC unroll 16
    for (int64_t n = 0; n < entries; ++n)
      hn::Store(hn::Add(first[n % 4], second[n / 4]), tag, table + n * width + k);
  }
}

/// Adds to each row of `sums` the entries of the tables that its word picks.
template <typename T>
HWY_INLINE void look_up(const uint32_t* words, int64_t rows, const T* HWY_RESTRICT tables, int64_t groups,
                        T* HWY_RESTRICT sums) {
  const Tag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  const int64_t width = 4 * lanes;
  for (int64_t r = 0; r < rows; ++r, sums += width) {
    auto s0 = hn::Load(tag, sums), s1 = hn::Load(tag, sums + lanes), s2 = hn::Load(tag, sums + 2 * lanes),
         s3 = hn::Load(tag, sums + 3 * lanes);
    const uint32_t word = words[r];
#pragma GCC unroll 8
    for (int64_t g = 0; g < groups; ++g) {
      const T* entry = tables + (g * entries + ((word >> (group_bits * g)) & (entries - 1))) * width;
      s0 = hn::Add(s0, hn::Load(tag, entry));
      s1 = hn::Add(s1, hn::Load(tag, entry + lanes));
      s2 = hn::Add(s2, hn::Load(tag, entry + 2 * lanes));
      s3 = hn::Add(s3, hn::Load(tag, entry + 3 * lanes));
    }
    hn::Store(s0, tag, sums);
    hn::Store(s1, tag, sums + lanes);
    hn::Store(s2, tag, sums + 2 * lanes);
    hn::Store(s3, tag, sums + 3 * lanes);
  }
}

template <typename T>
void multiply(const uint32_t* words, int64_t rows, T low, const MatrixView<T>& matrix, int64_t begin,
              int64_t end, T* product) {
  const Tag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  const int64_t width = 4 * lanes;
  const int64_t rows_at_once = std::min<int64_t>(rows, 1024);
  const auto scratch = hwy::AllocateAligned<T>(
      static_cast<size_t>((word_bits + groups_per_word * entries + rows_at_once) * width));
  T* tile = scratch.get();
  T* tables = tile + word_bits * width;
  T* sums = tables + groups_per_word * entries * width;
  const int64_t last = std::min(matrix.columns, end * product_block<T>);
  for (int64_t first = 0; first < rows; first += rows_at_once) {
    const int64_t some = std::min(rows_at_once, rows - first);
    for (int64_t column = begin * product_block<T>; column < last; column += width) {
      const int64_t columns = std::min(width, last - column);
      std::fill_n(sums, some * width, T{0});
      for (int64_t inner = 0; inner < matrix.rows; inner += word_bits) {
        const int64_t count = std::min(word_bits, matrix.rows - inner);
        const int64_t groups = (count + group_bits - 1) / group_bits;
        read_tile(matrix, inner, count, column, columns, tile);
        for (int64_t g = 0; g < groups; ++g)
          tabulate(tile + g * group_bits * width, low, tables + g * entries * width);
        const uint32_t* word = words + inner / word_bits * rows + first;
        // A count that the compiler knows lets it unroll the common case.
        groups == groups_per_word ? look_up(word, some, tables, groups_per_word, sums)
                                  : look_up(word, some, tables, groups, sums);
      }
      for (int64_t r = 0; r < some; ++r) {
        T* out = product + (first + r) * matrix.columns + column;
        for (int64_t k = 0; k < columns; k += lanes)
          store_part(hn::Load(tag, sums + r * width + k), out, k, columns);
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
bool pack_bits(const MatrixView<T>& x, T low, uint32_t* words) {
  HWY_EXPORT_T(table, pack<T>);
  return HWY_DYNAMIC_DISPATCH_T(table)(x, low, words);
}

template <typename T>
void bit_product(const uint32_t* words, int64_t rows, T low, const MatrixView<T>& matrix, int64_t begin,
                 int64_t end, T* product) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(multiply<T>)(words, rows, low, matrix, begin, end, product);
}

template bool pack_bits(const MatrixView<float>&, float, uint32_t*);
template bool pack_bits(const MatrixView<double>&, double, uint32_t*);
template void bit_product(const uint32_t*, int64_t, float, const MatrixView<float>&, int64_t, int64_t,
                          float*);
template void bit_product(const uint32_t*, int64_t, double, const MatrixView<double>&, int64_t, int64_t,
                          double*);

}  // namespace harmonium::kernels
#endif
