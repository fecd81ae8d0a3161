#include "kernels/symmetric.hpp"

#include <algorithm>

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/symmetric.cpp"
#include <hwy/foreach_target.h>

#include "kernels/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t tile = symmetric_tile;

/// Calls `visit(top, left, rows, columns)` for the tiles on and below the diagonal. Tasks take rows of tiles
/// from alternate ends, to even the load.
template <typename Visit>
HWY_INLINE void over_tiles(int64_t side, int64_t begin, int64_t end, const Visit& visit) {
  for (int64_t task = begin; task < end; ++task) {
    const int64_t top = tile * (task % 2 == 0 ? task / 2 : symmetric_tasks(side) - 1 - task / 2);
    for (int64_t left = 0; left <= top; left += tile)
      visit(top, left, std::min(tile, side - top), std::min(tile, side - left));
  }
}

template <typename T>
void add_mirror(T* square, int64_t side, int64_t begin, int64_t end) {
  std::array<T, tile * tile> image{};
  over_tiles(side, begin, end, [&](int64_t top, int64_t left, int64_t rows, int64_t columns) HWY_ATTR {
    T *lower = square + top * side + left, *upper = square + left * side + top;
    transpose(upper, side, columns, rows, image.data(), tile);
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) lower[i * side + j] += image[i * tile + j];
    }
    if (left < top) transpose(lower, side, rows, columns, upper, side);
  });
}

template <typename T>
bool copy_lower(const T* square, int64_t side, int64_t begin, int64_t end, T* triangle) {
  std::array<T, tile * tile> image{};
  bool symmetric = true;
  over_tiles(side, begin, end, [&](int64_t top, int64_t left, int64_t rows, int64_t columns) HWY_ATTR {
    transpose(square + left * side + top, side, columns, rows, image.data(), tile);
    int differences = 0;
    for (int64_t i = top; i < top + rows; ++i) {
      const T *HWY_RESTRICT row = square + i * side + left, *mirrored = image.data() + (i - top) * tile;
      T* HWY_RESTRICT out = triangle + i * (i + 1) / 2 + left;
      for (int64_t j = 0, count = std::min(columns, i + 1 - left); j < count; ++j) {
        out[j] = row[j];
        differences += row[j] != mirrored[j] ? 1 : 0;
      }
    }
    symmetric = symmetric && differences == 0;
  });
  return symmetric;
}

template <typename T>
void mirror_lower(const T* triangle, int64_t side, int64_t begin, int64_t end, T* square) {
  over_tiles(side, begin, end, [&](int64_t top, int64_t left, int64_t rows, int64_t columns) HWY_ATTR {
    for (int64_t i = top; i < top + rows; ++i) {
      std::copy_n(triangle + i * (i + 1) / 2 + left, std::min(columns, i + 1 - left),
                  square + i * side + left);
      for (int64_t j = top; left == top && j < i; ++j) square[j * side + i] = square[i * side + j];
    }
    if (left < top)
      transpose(square + top * side + left, side, rows, columns, square + left * side + top, side);
  });
}

}  // namespace
}  // namespace harmonium::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace harmonium::kernels {

template <typename T>
void add_transpose(T* square, int64_t side, int64_t begin, int64_t end) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(add_mirror<T>)(square, side, begin, end);
}

template <typename T>
bool copy_triangle(const T* square, int64_t side, int64_t begin, int64_t end, T* triangle) {
  HWY_EXPORT_T(copying, copy_lower<T>);
  return HWY_DYNAMIC_DISPATCH_T(copying)(square, side, begin, end, triangle);
}

template <typename T>
void mirror_triangle(const T* triangle, int64_t side, int64_t begin, int64_t end, T* square) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(mirror_lower<T>)(triangle, side, begin, end, square);
}

template void add_transpose(float*, int64_t, int64_t, int64_t);
template void add_transpose(double*, int64_t, int64_t, int64_t);
template bool copy_triangle(const float*, int64_t, int64_t, int64_t, float*);
template bool copy_triangle(const double*, int64_t, int64_t, int64_t, double*);
template void mirror_triangle(const float*, int64_t, int64_t, int64_t, float*);
template void mirror_triangle(const double*, int64_t, int64_t, int64_t, double*);

}  // namespace harmonium::kernels
#endif
