#pragma once

#include <functional>

#include "harmonium/core.hpp"

// The trapezoid rule for many one-dimensional densities at once. It converges exponentially for a smooth one
// that has decayed at both ends, or is periodic. All tensors are float64, with the points along the last
// axis.
namespace harmonium::detail {

/// Equally spaced points for each density. They hold all of its mass, and may be shifted by any part of a
/// step.
struct Lattice {
  Tensor start;  ///< [..., 1]
  Tensor step;
  int64_t count;

  /// `shift` is in steps.
  Tensor points(const Tensor& shift = {}) const;
};

/// At points whose leading axes broadcast to those of the densities. NaN counts as no mass.
using LogDensity = std::function<Tensor(const Tensor& x)>;

/// Closes in on the modes from −reach … reach, and then halves the step until the integrals have settled to
/// `tolerance`. Throws an Error if a density that is not `periodic` has mass at the ends.
Lattice lattice_for(const LogDensity& log_density, double reach, bool periodic, double tolerance,
                    torch::Device device);

/// What suits results of this type.
inline double tolerance_for(const Tensor& like) {
  return like.scalar_type() == torch::kDouble ? 1e-14 : 1e-8;
}

/// One exact draw of x from each density, [..., 1].
Tensor draw_from(const Lattice& lattice, const LogDensity& log_density, Generator& generator);

}  // namespace harmonium::detail
