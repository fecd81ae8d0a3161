#pragma once

#include "harmonium/units.hpp"

namespace harmonium::detail {

/// w(v), with a last axis of length 1.
Tensor region_weight(const Units& units, const Tensor& v);
/// ∇w
Tensor region_slope(const Units& units, const Tensor& v);
/// Booleans like `region_weight`. The edge belongs to the region.
Tensor is_inside(const Units& units, const Tensor& v);

}  // namespace harmonium::detail
