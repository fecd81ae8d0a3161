#pragma once

#include <functional>

#include "families/flip_sums.hpp"
#include "harmonium/family.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {

using MakeConditional = std::function<std::shared_ptr<const Conditional>(const std::vector<Tensor>& natural)>;

/// Σₖ Φ(ηₖ + signs[row, d]·slopes[d, k]) − Φ(ηₖ) for any family, where the slopes move the natural parameter
/// number `moving`. Undefined signs are +1. The function w ↦ Φ(ηₖ + w) is replaced by a sum of Chebyshev
/// polynomials that matches it to the type's precision, and each of those takes one matrix product. The
/// result is undefined if no such sum is found, as when w reaches the edge of the family's domain. On the CPU
/// only.
Tensor interpolated_flip_sums(const MakeConditional& conditional, const std::vector<Tensor>& natural,
                              size_t moving, const Flips& flips,
                              int64_t highest_degree = threshold(Threshold::highest_degree));

}  // namespace harmonium::detail
