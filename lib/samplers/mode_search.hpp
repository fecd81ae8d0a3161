#pragma once

#include "samplers/annealing_path.hpp"

namespace harmonium::detail {

/// Climbs from `count` scattered states for each row, and returns up to `most` distinct optima, as
/// `AnnealingPath::optima` does. `known` are states that may lie in or near a mode, such as rows of data or
/// earlier optima; they may be undefined.
Base find_modes(Target& target, AnnealingPath& path, const Tensor& known, int64_t count, int64_t most,
                Generator& generator);

/// How many starts for each row take about this many seconds in all, within sensible limits.
int64_t affordable_starts(const Target& target, const AnnealingPath& path, double seconds);

}  // namespace harmonium::detail
