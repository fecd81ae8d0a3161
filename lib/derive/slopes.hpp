#pragma once

#include <functional>

#include "harmonium/core.hpp"

// Checks on data, for a free energy whose derivatives the record cannot vouch for.
namespace harmonium::detail {

struct SlopeCheck {
  std::function<Tensor(const Tensor& v)> free_energy;
  Tensor v;
  Tensor direction;  ///< Like `v`: the line through each row along which to look.
  /// Whether several points of each line may be evaluated together, as further rows.
  bool stackable;
};

/// Refuses if autograd's slope is not that of the values.
void require_true_slope(const SlopeCheck& check);
/// Refuses if the second derivative is not that of the slope, or if the slope jumps on one of the lines.
void require_true_curvature(const SlopeCheck& check);

}  // namespace harmonium::detail
