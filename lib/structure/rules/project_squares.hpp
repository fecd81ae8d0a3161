#pragma once

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// x @ matrix², squared entry by entry, for an `x` of one row. The variance term of a dense layer holds it.
/// With its gradient this reads the matrix twice, where LibTorch's operations take seven passes.
Tensor project_squares(const Tensor& x, const Tensor& matrix);

}  // namespace harmonium::detail
