#pragma once

#include "harmonium/core.hpp"

namespace harmonium::test {

/// The first GPU, or where there is none, a simulated one. That computes on the CPU, but like a GPU it
/// refuses host tensors and host generators among its operands.
torch::Device test_device();

/// How often values have been read back from the simulated device.
int64_t copies_to_host();

}  // namespace harmonium::test
