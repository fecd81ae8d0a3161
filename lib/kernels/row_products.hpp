#pragma once

#include <cstdint>
#include <span>

// An elementwise product of matrices that broadcast, summed along whichever axes its result lacks. T is float
// or double.
namespace harmonium::kernels {

/// [rows, width]. It has one row if `row_stride` is 0, and one column unless it is `wide`.
template <typename T>
struct Broadcast {
  T* data;
  int64_t row_stride;
  bool wide;
};

constexpr size_t most_wide_factors = 4;

template <typename T>
struct RowProduct {
  int64_t width;
  T scale;
  std::span<const Broadcast<const T>> factors;
};

/// Writes the product of the rows in [begin, end) to `out`, or adds it.
template <typename T>
void multiply_rows(const RowProduct<T>& product, int64_t begin, int64_t end, const Broadcast<T>& out,
                   bool add);

}  // namespace harmonium::kernels
