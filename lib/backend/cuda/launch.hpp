#pragma once

#include "backend/accelerator.hpp"
#include "backend/cuda/source.hpp"
#include "backend/frame.hpp"

// Two ways to run a region on tensors. Those are its inputs and then its results, each [rows, height, width]
// with a size of 1 along the axes that it lacks. The results are contiguous, and are overwritten.
namespace harmonium::detail {

RegionForm form_of(const std::vector<kernels::Instruction>& instructions, size_t inputs, const Sizes& sizes,
                   const std::vector<Tensor>& arrays);

/// Whether the kernels' 32-bit indices reach every place and term.
bool fits_kernels(const std::vector<RegionPass>& passes, const Sizes& sizes);

/// How the work is divided follows from the sizes alone, so a run can be repeated to the bit.
void launch_region(const std::vector<RegionPass>& passes, const Accelerator::Launch& launch,
                   const Sizes& sizes, const std::vector<Tensor>& arrays);

/// One operation of LibTorch's for each instruction, in chunks of bounded size.
void run_by_aten(const RegionForm& form, const Sizes& sizes, const std::vector<Tensor>& arrays);

}  // namespace harmonium::detail
