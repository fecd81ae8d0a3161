#pragma once

#include <c10/core/Device.h>

#include <functional>
#include <vector>

namespace harmonium::benchmark {

/// Where the steps compute.
inline c10::Device device = c10::kCPU;

using Step = std::function<void()>;

/// The median milliseconds of each step. They take turns, so that a change in the machine's speed hits all.
std::vector<double> race(const std::vector<Step>& steps);

/// The most that the tensors made by one step hold at one time.
double peak_megabytes(const Step& step);

}  // namespace harmonium::benchmark
