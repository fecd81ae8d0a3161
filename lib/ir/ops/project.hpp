#pragma once

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// x @ matrix. Where `x` holds only `low` and 1, as discrete units do, this and its gradient take a third of
/// the time of a dense product.
Tensor project_states(const Tensor& x, double low, const Tensor& matrix);

/// x(M + M′) for such an x, without forming the sum. Not differentiable.
Tensor project_both_ways(const Tensor& x, double low, const Tensor& matrix);

}  // namespace harmonium::detail
