#pragma once

#include <c10/util/ArrayRef.h>

#include <cstdint>
#include <string>
#include <vector>

namespace harmonium {

/// Where a block of units lives.
struct Units {
  std::string support;         ///< Such as "binary" or "real". The functions below set it.
  std::vector<int64_t> shape;  ///< As the energy sees them, after the axis of rows.
  int64_t states = 1;  ///< Columns taken by each unit: more than one only for one-hot units and pools.

  /// The number of units.
  int64_t count() const;
  /// The number of columns that they take.
  int64_t width() const { return count() * states; }
  /// Whether the units are bits, spins, one-hot or pools. Counts are not.
  bool discrete() const;
  /// Whether they are `unbounded_counts` or `counts_up_to`.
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
