#pragma once

#include "util/autograd.hpp"

namespace harmonium::detail {

/// One chunk of the work. It reaches the model only by calling `model_function`.
using Chunk = std::function<Tensor(const TensorFunction& model_function, const std::vector<Tensor>& inputs,
                                   int64_t index)>;

/// The results of `count` chunks, joined along the first axis. No intermediate results are kept, so the
/// backward pass runs each chunk again. It does so on a replay of `model_function`, which is recorded now for
/// each shape of its arguments, and so differentiates what ran, whatever has become of the model. Every
/// tensor that the function read and that needs a gradient gets one. Gives first derivatives only.
Tensor in_chunks(const TensorFunction& model_function, const Chunk& chunk, const std::vector<Tensor>& inputs,
                 int64_t count);

}  // namespace harmonium::detail
