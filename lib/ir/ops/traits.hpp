#pragma once

#include "capture/record.hpp"

namespace harmonium::detail {

/// What an analysis may need to know of an operation beyond its `Rule`. Analyses ask for these, and never
/// compare names.
enum class Trait : uint8_t {
  multiplies,       ///< a·b
  clones,           ///< The same entries in new memory.
  detaches,         ///< The same entries, hidden from autograd.
  rereads,          ///< A read after a write through another view.
  joins,            ///< Its operands side by side.
  selects,          ///< A view of a part.
  pads_with_zeros,  ///< A move that may also give zeros.
  looks_up,         ///< Reads at an index.
  masks,            ///< Reads at an index that may be a mask, whose contents then decide the shape.
  puts,             ///< Writes at a list of indices.
  scatters,         ///< Writes at an index along one axis.
  one_hot,          ///< Adds a last axis.
  searches,         ///< Finds places among its second operand.
  matrix_product,   ///< Of two matrices, or two batches of them.
  may_be_dot,       ///< A product that can join two vectors into a number.
  outer_product,    ///< Of two vectors.
  adds_product,     ///< β·a + α·bc
  total,            ///< A plain sum along axes.
  mean,             ///< That sum over its count.
  maximum,          ///< Along axes.
  convex,           ///< And not smaller than its greatest operand.
  norm,             ///< Of any order.
  logarithm,        ///< To any base.
  times_logarithm,  ///< a·log b
  absolute,         ///< |a|
  rectifies,        ///< max(a, 0)
  leaks,            ///< Linear on each side of zero, with two slopes that are not zero.
  clamps,           ///< Limits its first operand by the others.
  compares,         ///< Says which of two is greater.
  keeps_poles,      ///< An elementwise function that is the identity for all finite numbers.
};

bool has(const Record::Operation& operation, Trait trait);

/// The name by which a user has called it.
std::string spoken_name(const Record::Operation& operation);

}  // namespace harmonium::detail
