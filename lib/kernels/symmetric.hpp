#pragma once

#include <cstdint>

// Passes over a square matrix that pair each entry with its mirror image, by tiles that fit the cache. A
// triangle is the lower one, row by row. Each function does the tasks in [begin, end). T is float or double.
namespace harmonium::kernels {

constexpr int64_t symmetric_tile = 64;
inline int64_t symmetric_tasks(int64_t side) { return (side + symmetric_tile - 1) / symmetric_tile; }

/// A ← A + A′.
template <typename T>
void add_transpose(T* square, int64_t side, int64_t begin, int64_t end);

/// Returns whether the square is exactly symmetric there.
template <typename T>
bool copy_triangle(const T* square, int64_t side, int64_t begin, int64_t end, T* triangle);

template <typename T>
void mirror_triangle(const T* triangle, int64_t side, int64_t begin, int64_t end, T* square);

}  // namespace harmonium::kernels
