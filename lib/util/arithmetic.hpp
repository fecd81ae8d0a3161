#pragma once

#include "harmonium/core.hpp"

// Operations whose gradients take LibTorch two or three times as many passes as they need. Both can be
// differentiated any number of times.
namespace harmonium::detail {

Tensor squared(const Tensor& x);
/// factor·numerator/denominator.
Tensor quotient(double factor, const Tensor& numerator, const Tensor& denominator);

}  // namespace harmonium::detail
