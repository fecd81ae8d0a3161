#pragma once

#include <ATen/Parallel.h>

#include <atomic>
#include <vector>

#include "util/thresholds.hpp"

namespace harmonium::detail {

/// Splits [0, count) among the threads, if `work`, the number of elementary steps in all, repays it.
template <typename Body>
void in_parallel(int64_t count, int64_t work, const Body& body) {
  const auto least_work = threshold(Threshold::least_parallel_work);
  at::parallel_for(0, count, 1 + count * least_work / std::max<int64_t>(work, 1), body);
}

/// The same in pieces of `piece` tasks, for long loops. A thread that has done its own range takes pieces
/// from the far end of the others', so that one slow core does not hold the rest up.
template <typename Body>
void in_parallel_sharing(int64_t count, int64_t piece, int64_t work, const Body& body) {
  const int64_t pieces = (count + piece - 1) / piece;
  std::vector<std::atomic_flag> taken(static_cast<size_t>(pieces));
  in_parallel(pieces, work, [&](int64_t begin, int64_t end) {
    const auto take = [&](int64_t i) {
      if (!taken[i].test_and_set(std::memory_order_relaxed))
        body(i * piece, std::min(count, (i + 1) * piece));
    };
    for (int64_t i = begin; i < end; ++i) take(i);
    for (int64_t back = 1; back <= pieces - (end - begin); ++back) take((begin + pieces - back) % pieces);
  });
}

}  // namespace harmonium::detail
