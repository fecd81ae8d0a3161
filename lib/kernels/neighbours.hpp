#pragma once

#include <cstdint>

namespace harmonium::kernels {

/// Rows are padded with zeros to a multiple of this many bytes.
constexpr int64_t neighbour_padding = 64;

/// For each row i in [begin, end) and each j < i that differs from it in at most `most_differences` bytes,
/// adds 1 to counts[i] and counts[j].
void count_neighbours(const uint8_t* rows, int64_t width, int64_t most_differences, int64_t begin,
                      int64_t end, int32_t* counts);

}  // namespace harmonium::kernels
