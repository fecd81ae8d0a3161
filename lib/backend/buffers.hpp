#pragma once

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// A flat tensor with no contents yet. On the CPU, the memory of such tensors serves again once they are
/// dropped, so a step works in the buffers of the step before it. The system's allocator would hand large
/// blocks back, and each step would pay to touch their pages anew. Other devices have such a cache already.
Tensor buffer_of(int64_t count, const torch::TensorOptions& options);

/// A contiguous copy of `x` in such a buffer, with no history.
Tensor buffer_with(const Tensor& x);

}  // namespace harmonium::detail
