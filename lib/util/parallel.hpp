#pragma once

#include <ATen/Parallel.h>

namespace harmonium::detail {

/// Splits [0, count) among the threads, if `work`, the number of elementary steps in all, repays it.
template <typename Body>
void in_parallel(int64_t count, int64_t work, const Body& body) {
  constexpr int64_t least_work = 1 << 15;
  at::parallel_for(0, count, 1 + count * least_work / std::max<int64_t>(work, 1), body);
}

}  // namespace harmonium::detail
