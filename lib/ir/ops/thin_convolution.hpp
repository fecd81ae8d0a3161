#pragma once

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// A convolution on the CPU, for pictures of few channels. Differentiable any number of times.
struct ThinConvolution {
  /// int32, [places, taps]: the column that each tap of a filter reads, or `columns` on padding.
  Tensor sources;
  int64_t columns;
  int64_t filters;

  /// From [pictures, columns] to [pictures, places · filters]. The weights are [1, filters · taps].
  Tensor apply(const Tensor& pictures, const Tensor& weights) const;
  Tensor apply_transposed(const Tensor& responses, const Tensor& weights) const;
};

}  // namespace harmonium::detail
