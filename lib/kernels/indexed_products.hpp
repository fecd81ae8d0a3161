#pragma once

#include <cstdint>
#include <span>

// out[t] = Σₑ Π factors[e], over the entries e of each target t, where each factor is read at an index. The
// vectors run along the rows, so one look at an index serves a whole tile of them. T is float or double.
namespace harmonium::kernels {

/// How many rows a tile has. Entry [row, column] is at column · that + row.
template <typename T>
int64_t rows_in_tile();

/// Copies the columns [begin, end) of `rows` rows into a tile.
template <typename T>
void fill_tile(const T* from, int64_t row_stride, int64_t column_stride, int64_t rows, int64_t begin,
               int64_t end, T* tile);

/// tile[columns[e]] + numbers[places[e] · stride]. Either part may be null.
template <typename T>
struct IndexedFactor {
  const T* tile = nullptr;
  const int32_t* columns = nullptr;
  const T* numbers = nullptr;
  const int32_t* places = nullptr;
  int64_t stride = 0;
};

template <typename T>
struct IndexedSums {
  /// At most three. Those with both parts come first, and then those with a tile, of which there must be one.
  std::span<const IndexedFactor<T>> factors;
  const int32_t* starts;  ///< Target t has the entries from starts[t] up to starts[t + 1].
  int64_t rows;
  T* out;
  int64_t row_stride;  ///< 0 sums over the rows too.
  bool adds;           ///< Whether `out` has earlier sums, to which these are added.
};

/// Computes the targets [begin, end).
template <typename T>
void indexed_sums(const IndexedSums<T>& sums, int64_t begin, int64_t end);

}  // namespace harmonium::kernels
