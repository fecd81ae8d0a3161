#pragma once

#include <cstdint>

// X·M where every entry of X is `low` or 1, by the method of the Four Russians: the 16 possible sums of four
// rows of M are tabulated once, after which each row of X takes one addition where a dense product takes
// four. T is float or double.
namespace harmonium::kernels {

template <typename T>
struct MatrixView {
  const T* data;
  int64_t rows;
  int64_t columns;
  bool transposed;  // Whether the columns, not the rows, are contiguous.
};

constexpr int64_t word_bits = 32;

/// Sets bit i of words[w, r] where x[r, 32w + i] is 1. Returns whether all other entries equal `low`.
template <typename T>
bool pack_bits(const MatrixView<T>& x, T low, uint32_t* words);

/// The columns in one task; a multiple of four vectors' length.
template <typename T>
constexpr int64_t product_block = 256 / sizeof(T);

/// Writes the columns of tasks [begin, end) of `product`, [rows, matrix.columns].
template <typename T>
void bit_product(const uint32_t* words, int64_t rows, T low, const MatrixView<T>& matrix, int64_t begin,
                 int64_t end, T* product);

}  // namespace harmonium::kernels
