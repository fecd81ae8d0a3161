#pragma once

#include "backend/cuda/launch.hpp"

namespace harmonium::detail {

using RegionRunner = std::function<void(const Sizes& sizes, const std::vector<Tensor>& arrays)>;

/// Holds a region's kernels on `device` against `reference` on the CPU, on small random inputs, with the sums
/// whole and in parts. No size is a multiple of a tile or of a block, and each spans several. Throws an
/// `Error` if the two differ.
void verify_region(const RegionForm& form, const std::vector<RegionPass>& passes,
                   const Accelerator::Launch& launch, torch::Device device, const RegionRunner& reference);

}  // namespace harmonium::detail
