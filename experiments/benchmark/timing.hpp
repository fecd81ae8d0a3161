#pragma once

#include <functional>
#include <vector>

namespace harmonium::benchmark {

using Step = std::function<void()>;

/// The median milliseconds of each step. They take turns, so that a change in the machine's speed hits all.
std::vector<double> race(const std::vector<Step>& steps);

/// How far one step raises the resident memory above its present size, in megabytes. NaN without Linux's
/// /proc.
double peak_megabytes(const Step& step);

}  // namespace harmonium::benchmark
