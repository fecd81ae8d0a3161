#pragma once

#include "arguments.hpp"

namespace harmonium::cli {

/// The device that --device names. Ranks on one machine take its GPUs in turn. Refuses one that is not there.
torch::Device chosen_device(const Arguments& arguments);

/// Applies --threads and --seed, and checks --device.
void set_up_process(const Arguments& arguments);

}  // namespace harmonium::cli
