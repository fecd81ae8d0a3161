#pragma once

#include "derive/moves/potential.hpp"
#include "samplers/target.hpp"

namespace harmonium::detail {

/// Gaussians x = centre + z·root, one for each row and component. A root is [rows, components, width, width],
/// or lacks the last axis if it is diagonal. It is the identity in the units that do not move.
struct Gaussians {
  Tensor centre;
  Tensor root;
  Tensor inverse;  ///< Of the root.
  Tensor log_det;  ///< Of the root, [rows, components].
};

/// z·matrix for z of [rows, states, width], where there is one matrix for each row or for each state.
Tensor mapped(const Tensor& z, const Tensor& matrix);
inline Tensor transposed(const Tensor& matrix) { return matrix.dim() == 4 ? matrix.mT() : matrix; }

/// The free continuous units of a target that have no uniform distribution, in the coordinates of
/// `Potential`.
class ContinuousUnits {
 public:
  explicit ContinuousUnits(Target& target);

  bool any() const { return any_; }
  /// Booleans, [rows, 1, width].
  const Tensor& moving() const { return moving_; }
  /// Whether a mode gets a full covariance, whose cost grows with the square of the width.
  bool are_few() const { return target_.width() <= 128; }

  Tensor position(const Tensor& states) const { return potential_.position(states); }
  /// `states` with the moving units at `x`.
  Tensor moved(const Tensor& states, const Tensor& x) const {
    return torch::where(moving_, potential_.visible(x), states);
  }
  /// [rows, states]
  Tensor potential(const Tensor& x) const;
  /// Zero in the units that do not move.
  Tensor force(const Tensor& x) const;

  /// With the mean and the covariance of these positions.
  Gaussians fitted(const Tensor& x) const;
  /// With their mean and their variances alone, in the shape that `laplace` gives.
  Gaussians independent(const Tensor& x) const;
  /// Each position after a descent of the potential. `scale` is a typical length of each unit.
  Tensor minimised(Tensor x, const Tensor& scale, int64_t steps) const;
  /// Laplace's approximation at one minimum for each row. The curvature is a difference of forces one
  /// deviation apart, so a kink or a flat bottom gets a sensible width too.
  Gaussians laplace(Tensor x, const Tensor& scale, Generator& generator) const;

  /// z of each position under each component, [rows, components, states, width].
  Tensor whitened(const Gaussians& gaussians, const Tensor& x) const;
  /// Of the units themselves and not of their logarithms, [rows, states, components].
  Tensor log_densities(const Gaussians& gaussians, const Tensor& x) const;

 private:
  Gaussians with_root(const Tensor& centre, const Tensor& root) const;

  Target& target_;
  Potential potential_;
  Tensor moving_;
  bool any_ = false;
};

}  // namespace harmonium::detail
