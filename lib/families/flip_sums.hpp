#pragma once

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// Σₖ softplus(u[b,k] + signs[b,d]·W[d,k]) − softplus(u[b,k]), [rows, D], for signs of ±1 on the CPU.
/// Differentiable once, in `u` and `W`.
Tensor softplus_flip_sums(const Tensor& u, const Tensor& W, const Tensor& signs);

}  // namespace harmonium::detail
