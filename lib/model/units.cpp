#include "harmonium/units.hpp"

#include <c10/util/accumulate.h>

#include "model/layer.hpp"
#include "util/fail.hpp"
#include "util/text.hpp"

namespace harmonium {
namespace {

// The limit is part of the support's name, since the base measure depends on it.
constexpr std::string_view from_zero = "count from 0", up_to = "count from 0 to ";

}  // namespace

std::optional<double> detail::count_limit(const Units& units) {
  if (units.support == from_zero) return INFINITY;
  return units.support.starts_with(up_to) ? parse<double>(units.support.substr(up_to.size())) : std::nullopt;
}

int64_t Units::count() const { return c10::multiply_integers(shape); }

bool Units::discrete() const {
  return support == "binary" || support == "spin" || support == "one-hot" || support == "pool";
}

bool Units::counts() const { return detail::count_limit(*this).has_value(); }

Units binary(c10::IntArrayRef shape) { return {"binary", shape.vec()}; }
Units spin(c10::IntArrayRef shape) { return {"spin", shape.vec()}; }
Units real(c10::IntArrayRef shape) { return {"real", shape.vec()}; }
Units positive(c10::IntArrayRef shape) { return {"positive", shape.vec()}; }

Units unbounded_counts(c10::IntArrayRef shape) { return {std::string(from_zero), shape.vec()}; }

Units counts_up_to(c10::IntArrayRef shape, int64_t most) {
  if (most < 1) detail::fail("counts need a limit of at least 1, not {}", most);
  return {fmt::format("{}{}", up_to, most), shape.vec()};
}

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
