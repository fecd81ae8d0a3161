#pragma once

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// A conditional of one natural parameter that has a kernel for flips.
class HasFlipSums {
 public:
  virtual ~HasFlipSums() = default;
  /// Σₖ Φ(ηₖ + signs[row, d]·slopes[d, k]) − Φ(ηₖ), [rows, D], where each sign is ±1. On the CPU only.
  virtual Tensor flip_sums(const Tensor& slopes, const Tensor& signs) const = 0;
};

/// Σₖ softplus(u[b,k] + signs[b,d]·W[d,k]) − softplus(u[b,k]), [rows, D], for signs of ±1 on the CPU.
/// Differentiable once, in `u` and `W`.
Tensor softplus_flip_sums(const Tensor& u, const Tensor& W, const Tensor& signs);

}  // namespace harmonium::detail
