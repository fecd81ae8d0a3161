#pragma once

#include <vector>

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// Σᵢ AᵢⱼBᵢⱼ, [rows, width], where a chain {x₁, M₁, x₂, M₂, ...} stands for each row's Jacobian
/// diag(x₁) M₁ diag(x₂) M₂ ... and each x is [rows or 1, n]. The Jacobians exist a few rows at a time, in
/// both directions of the pass. Gives first derivatives only.
Tensor chain_gram(const std::vector<Tensor>& a, const std::vector<Tensor>& b);

}  // namespace harmonium::detail
