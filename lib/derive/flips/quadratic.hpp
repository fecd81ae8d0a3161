#pragma once

#include "harmonium/core.hpp"
#include "harmonium/units.hpp"

namespace harmonium::detail {

/// What the moves of single units need to know of v′Qv.
struct QuadraticExpansion {
  Tensor slope;   ///< v(Q + Q′), [rows, width]
  Tensor blocks;  ///< Each unit's own block of Q or of Q′, stacked: [width, states].
};

/// Differentiable once, in Q. Both parts share one gradient array, which for large Q is most of the cost.
QuadraticExpansion expand_quadratic(const Tensor& v, const Units& units, const Tensor& Q);

}  // namespace harmonium::detail
