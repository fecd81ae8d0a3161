#pragma once

#include "harmonium/units.hpp"

namespace harmonium::detail {

/// A continuous support that is no copy of the real line. Each is one file beside this one. All tensors have
/// the block's columns along their last axis.
class Domain {
 public:
  /// The points that agree with `values` wherever `free` is false. Both broadcast to the points' shape.
  struct Slice {
    Tensor values;
    Tensor free;

    static Slice whole(const Tensor& like) {
      return {torch::zeros_like(like), torch::ones_like(like, torch::kBool)};
    }
  };
  /// A cell of the data that is outside, and what is wrong with it, as in "holds 7, but …".
  struct Fault {
    int64_t row;
    int64_t column;
    std::string complaint;
  };

  virtual ~Domain() = default;

  /// Of each column, without the edge.
  virtual std::pair<double, double> range(const Units& /*units*/) const { return {-HUGE_VAL, HUGE_VAL}; }
  /// The first among rows of float64 data, in which NaN is a hole. Rounding is no fault.
  virtual std::optional<Fault> first_fault(const Units& units, const Tensor& cells) const = 0;
  /// Data without their rounding.
  virtual Tensor nearest(const Units& /*units*/, const Tensor& v) const { return v; }

  // The metric G, under which score matching is ½∇F′G∇F − div(G∇F). With `squared` it is G², which an energy
  // with a singular edge needs.
  /// G·x
  virtual Tensor metric(const Units& /*units*/, const Tensor& /*v*/, const Tensor& x) const { return x; }
  /// div G, along the support.
  virtual Tensor divergence(const Units& /*units*/, const Tensor& v) const { return torch::zeros_like(v); }
  /// The direction of length 1 that leaves each point's sphere or simplex; undefined if there is none.
  virtual Tensor normal(const Units& /*units*/, const Tensor& /*v*/) const { return {}; }
  /// Points on every part of the edge, [points, width], given one point inside.
  virtual Tensor edge(const Units& /*units*/, const Tensor& inside) const { return inside.slice(0, 0, 0); }
  /// Coordinates t in which the metric is the plain one: the Jacobian J of `point` at them has JJ′ = G.
  virtual Tensor coordinates(const Units& /*units*/, const Tensor& v, bool /*squared*/) const { return v; }
  virtual Tensor point(const Units& /*units*/, const Tensor& t, bool /*squared*/) const { return t; }
  /// The c in div(G∇F) = ΔₜF + c·∇F; undefined if it is zero.
  virtual Tensor drift(const Units& /*units*/, const Tensor& /*v*/, bool /*squared*/) const { return {}; }

  // Moves and noise act on a position x, which is free to be any real vector.
  /// A random one of the positions of `v`.
  virtual Tensor position(const Units& /*units*/, const Tensor& v, const Slice& /*slice*/,
                          Generator& /*generator*/) const {
    return v;
  }
  virtual Tensor visible(const Units& /*units*/, const Tensor& x, const Slice& /*slice*/) const { return x; }
  /// The log density of x less that of v, up to a constant. Its last axis is to be summed.
  virtual Tensor log_stretch(const Units& /*units*/, const Tensor& x, const Slice& /*slice*/) const {
    return torch::zeros_like(x);
  }
  virtual Tensor perturbed(const Units& units, const Tensor& v, const Tensor& noise,
                           Generator& generator) const {
    const auto slice = Slice::whole(v);
    return visible(units, position(units, v, slice, generator) + noise, slice);
  }

  // The base distribution is the uniform one. A region's volume is unknown, so it takes that of real units.
  /// Points like the slice's values, which are spread over it. They are uniform if there is a volume.
  virtual Tensor spread(const Units& units, const Slice& slice, Generator& generator) const = 0;
  /// Its last axis is to be summed.
  virtual Tensor log_volume(const Units& /*units*/, const Slice& /*slice*/) const { return {}; }
};

const Domain& angle_domain();
const Domain& interval_domain();
const Domain& sphere_domain();
const Domain& simplex_domain();
const Domain& region_domain();

/// [..., points, coordinates]
inline Tensor by_point(const Units& units, const Tensor& x) {
  return x.unflatten(-1, {-1, units.coordinates});
}
/// The row and the column of the first mark; nothing if there is none.
inline std::optional<std::pair<int64_t, int64_t>> first_marked(const Tensor& marks) {
  const auto places = marks.nonzero();
  if (places.size(0) == 0) return std::nullopt;
  return std::pair(places[0][0].item<int64_t>(), places[0][1].item<int64_t>());
}
/// How close to an edge a logarithm is taken, so that its second derivative still fits the type.
inline double least_distance(const Tensor& like) {
  return like.scalar_type() == torch::kDouble ? 1e-30 : 1e-12;
}

}  // namespace harmonium::detail
