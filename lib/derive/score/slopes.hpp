#pragma once

#include <functional>

#include "harmonium/model.hpp"

// Checks on data, for a free energy whose derivatives the record cannot vouch for.
namespace harmonium::detail {

struct SlopeCheck {
  std::function<Tensor(const Tensor& v)> free_energy;
  Tensor v;
  Tensor direction;  ///< Like `v`: the line through each row along which to look.
  /// Whether several points of each line may be evaluated together, as further rows.
  bool stackable;
};

/// Fixed noise like `v`, with zeros in the columns that are not scored.
Tensor random_direction(const Model& model, const Tensor& v);

/// Whether the derivative of this order, 1 or 2, jumps on one of the lines.
bool has_jump(const SlopeCheck& check, int order);
/// Refuses if autograd's slope is not that of the values.
void require_true_slope(const SlopeCheck& check);
/// Refuses if the slope jumps on one of the lines.
void require_no_kink(const SlopeCheck& check);
/// Refuses if the second derivative is not that of the slope.
void require_true_curvature(const SlopeCheck& check);

}  // namespace harmonium::detail
