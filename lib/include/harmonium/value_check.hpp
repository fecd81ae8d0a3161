#pragma once

#include <functional>

#include "harmonium/core.hpp"

namespace harmonium {

/// Shows `judge` the greatest of `values`, or NaN if any is NaN, so that it can throw an Error. In a training
/// step on a GPU, `.item()` would stall the queue of work; this waits instead, for at most 100 steps.
void check_greatest(const Tensor& values, std::function<void(double)> judge);

}  // namespace harmonium
