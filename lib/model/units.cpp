#include "harmonium/units.hpp"

#include <c10/util/accumulate.h>

#include "util/fail.hpp"

namespace harmonium {

int64_t Units::count() const { return c10::multiply_integers(shape); }

bool Units::discrete() const {
  return support == "binary" || support == "spin" || support == "one-hot" || support == "pool";
}

Units binary(c10::IntArrayRef shape) { return {"binary", shape.vec()}; }
Units spin(c10::IntArrayRef shape) { return {"spin", shape.vec()}; }
Units real(c10::IntArrayRef shape) { return {"real", shape.vec()}; }
Units positive(c10::IntArrayRef shape) { return {"positive", shape.vec()}; }

Units one_hot(c10::IntArrayRef shape, int64_t states) {
  if (states < 2) detail::fail("one-hot units need at least 2 states, not {}", states);
  return {"one-hot", shape.vec(), states};
}

Units at_most_one(c10::IntArrayRef shape, int64_t size) {
  if (size < 1) detail::fail("a pool needs at least 1 bit, not {}", size);
  return size == 1 ? binary(shape) : Units{"pool", shape.vec(), size};
}

int64_t width(const Layer& layer) {
  return layer.empty() ? 0 : layer.back().offset + layer.back().units.width();
}

}  // namespace harmonium
