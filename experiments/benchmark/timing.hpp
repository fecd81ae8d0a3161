#pragma once

#include <functional>
#include <vector>

namespace harmonium::benchmark {

using Step = std::function<void()>;

/// The median milliseconds of each step. They take turns, so that a change in the machine's speed hits all.
std::vector<double> race(const std::vector<Step>& steps);

/// The most that the tensors made by one step hold at one time.
double peak_megabytes(const Step& step);

}  // namespace harmonium::benchmark
