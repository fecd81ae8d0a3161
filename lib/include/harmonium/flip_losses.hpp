#pragma once

#include "harmonium/core.hpp"

// For the built-in objectives. Each takes one pass with its gradient, and can be differentiated again.
namespace harmonium::detail {

/// log(1 + 1/u), of log u.
Tensor logarithmic_flip_loss(const Tensor& log_u);
/// 1/(1 + u)², of log u.
Tensor squared_flip_loss(const Tensor& log_u);

}  // namespace harmonium::detail
