#pragma once

#include "harmonium/core.hpp"

namespace harmonium::test {

/// The first GPU, or where there is none, a simulated one. That computes on the CPU, but like a GPU it
/// refuses host tensors and host generators among its operands.
torch::Device test_device();

/// How often the host would have waited for the simulated device: to read values back, or to send them there.
int64_t blocking_copies();

}  // namespace harmonium::test
