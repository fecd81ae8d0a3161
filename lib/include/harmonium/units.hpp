#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "harmonium/core.hpp"

namespace harmonium {

/// The points at which a function is positive, with its edge.
struct Region {
  std::function<Tensor(const Tensor& v)> function;  ///< From [rows, block width] to [rows].
  Tensor points;                                    ///< Some that lie inside, in float64.
};

/// Where a block of units lives.
struct Units {
  std::string support;         ///< Such as "binary" or "real". The functions below set it.
  std::vector<int64_t> shape;  ///< As the energy sees them, after the axis of rows.
  int64_t states = 1;  ///< Columns taken by each unit: more than one only for one-hot units and pools.
  double low = 0;      ///< The lower end of an interval.
  double high = 0;     ///< Its upper end, or the last of ordered levels.
  /// The columns of one point on a sphere or a simplex. They are the last axis of `shape`.
  int64_t coordinates = 1;
  std::shared_ptr<const Region> region{};  ///< Null for every other support.

  /// The number of units.
  int64_t count() const;
  /// The number of columns that they take.
  int64_t width() const { return count() * states; }
  /// Whether the units are bits, spins, one-hot or pools. Counts are not.
  bool discrete() const;
  /// Whether they are `unbounded_counts`, `counts_up_to` or `ordered`, which all move by steps of 1.
  bool counts() const;
};

Units binary(c10::IntArrayRef shape);  ///< 0 or 1
Units spin(c10::IntArrayRef shape);    ///< −1 or 1
/// Each unit is in one of `states` states, and takes that many columns.
Units one_hot(c10::IntArrayRef shape, int64_t states);
/// Hidden pools of `size` bits, of which at most one is on. They are laid out like one-hot units.
Units at_most_one(c10::IntArrayRef shape, int64_t size);
/// Any real number.
Units real(c10::IntArrayRef shape);
/// Greater than 0.
Units positive(c10::IntArrayRef shape);
/// 0, 1, 2, … with the base measure 1/x!, which the energy leaves out.
Units unbounded_counts(c10::IntArrayRef shape);
/// 0 to `most`, with the binomial coefficient as the base measure.
Units counts_up_to(c10::IntArrayRef shape, int64_t most);

/// The levels 0 to `levels` − 1, in one column. They have no base measure.
Units ordered(c10::IntArrayRef shape, int64_t levels);
/// In radians. Data may run from −2π to 2π, and the energy must be periodic.
Units angle(c10::IntArrayRef shape);
/// From `low` to `high`, with both ends.
Units interval(c10::IntArrayRef shape, double low, double high);
/// Vectors of length 1, with a column for each coordinate. `sphere(1, 3)` is the ordinary sphere.
Units sphere(c10::IntArrayRef shape, int64_t coordinates);
/// Parts that are 0 or more and add up to 1, with a column for each.
Units simplex(c10::IntArrayRef shape, int64_t parts);
/// Visible units that lie where `function` of the whole block is positive, and are cut off at its zeros. It
/// must work in the type and on the device of its argument, and must not change.
Units region(c10::IntArrayRef shape, const std::function<Tensor(const Tensor& v)>& function);

/// A named part of a layer.
struct Block {
  std::string name;    ///< Unique within the model.
  Units units;         ///< Where they live, and their shape.
  int64_t offset = 0;  ///< The block's first column in the flat layer.
};

/// The blocks of one layer, visible or hidden. A flat layer is [rows, width]: blocks in the order of their
/// declaration, units in row-major order, and a one-hot unit's states side by side.
using Layer = std::vector<Block>;

/// The number of columns of the flat layer.
int64_t width(const Layer& layer);

}  // namespace harmonium
