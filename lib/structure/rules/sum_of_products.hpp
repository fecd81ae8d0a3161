#pragma once

#include <vector>

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// scale·Σⱼ Π factors[b, j]. A factor may have one row, or one column, in place of many.
struct SummedProduct {
  double scale;
  std::vector<Tensor> factors;
};

inline bool has_columns(const Tensor& factor) { return factor.size(1) > 1; }

/// The sum of the terms, [rows], as one step of autograd that forms none of the products. It can be
/// differentiated any number of times.
Tensor sum_of_products(const std::vector<SummedProduct>& terms, int64_t rows,
                       const torch::TensorOptions& options);

}  // namespace harmonium::detail
