#pragma once

#include "harmonium/core.hpp"

// Operations whose gradients take LibTorch two or three times as many passes as they need. Both can be
// differentiated any number of times.
namespace harmonium::detail {

/// factor·x² + offset.
Tensor squared(const Tensor& x, double factor = 1, double offset = 0);
/// factor·numerator/denominator.
Tensor quotient(double factor, const Tensor& numerator, const Tensor& denominator);

}  // namespace harmonium::detail
