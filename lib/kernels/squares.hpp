#pragma once

#include <cstdint>

// yₖ = Σ_d x_d M[d,k]² and its gradient, without an array of the squares. T is float or double, and M is
// contiguous.
namespace harmonium::kernels {

template <typename T>
struct SquaresProblem {
  int64_t rows;
  int64_t columns;
  const T* x;       // [rows]
  const T* matrix;  // [rows, columns]
};

/// Writes the columns in [begin, end) of y.
template <typename T>
void weighted_squares(const SquaresProblem<T>& problem, int64_t begin, int64_t end, T* y);

/// Writes the rows in [begin, end) of both gradients, given the one by y.
template <typename T>
void weighted_squares_backward(const SquaresProblem<T>& problem, const T* by_y, int64_t begin, int64_t end,
                               T* by_x, T* by_matrix);

}  // namespace harmonium::kernels
