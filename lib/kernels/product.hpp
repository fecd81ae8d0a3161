#pragma once

#include <cstdint>

// Dense matrix products. A BLAS call costs as much as a small product itself, and OpenBLAS takes its AVX2
// kernels on processors that it does not know, at half of their speed.
namespace harmonium::kernels {

/// out = a·b, where `out` is dense. The entry (i, j) of `a` is a[i·a_row + j·a_column], and likewise for `b`.
template <typename T>
struct Product {
  int64_t rows, inner, columns;
  const T* a;
  int64_t a_row, a_column;
  const T* b;
  int64_t b_row, b_column;
  T* out;
};

/// Each task is a block of the result with this many columns. Its rows are an even share of all the rows.
template <typename T>
constexpr int64_t product_columns = 256 / sizeof(T);
constexpr int64_t blocks_of_rows(int64_t rows) { return (rows + 239) / 240; }

template <typename T>
int64_t product_tasks(const Product<T>& p) {
  return blocks_of_rows(p.rows) * ((p.columns + product_columns<T> - 1) / product_columns<T>);
}

template <typename T>
void multiply(const Product<T>& product, int64_t begin, int64_t end);

}  // namespace harmonium::kernels
