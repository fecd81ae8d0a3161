#pragma once

#include <vector>

#include "kernels/bit_product.hpp"

// X·M where X holds 0s and few 1s, as one-hot rows do: each row of the product is a sum of rows of M. With X
// transposed, that is the gradient's scatter, done as a gather. T is float or double.
namespace harmonium::kernels {

/// The columns that are 1 in row r are columns[starts[r]] up to columns[starts[r + 1]].
struct Ones {
  std::vector<int64_t> starts;
  std::vector<int32_t> columns;
};

/// From the words of `pack_bits`. Empty if there are more than `most`.
Ones list_ones(const std::vector<uint32_t>& words, int64_t rows, int64_t most);

/// Writes the columns of tasks [begin, end) of `product`, as `bit_product` does. With `add_transpose`, M + M′
/// stands for M. That sum is formed for one task at a time, so a symmetric matrix is never held twice.
template <typename T>
void row_sums(const Ones& ones, const MatrixView<T>& matrix, bool add_transpose, int64_t begin, int64_t end,
              T* product);

}  // namespace harmonium::kernels
