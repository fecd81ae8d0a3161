#include "model/supports.hpp"

#include <c10/util/accumulate.h>

#include "util/fail.hpp"
#include "util/text.hpp"

namespace harmonium {
namespace {

using detail::Support;
using Moves = Support::Moves;

constexpr detail::CoordinateChart exponential{
    [](const Tensor& x) { return x.exp(); }, [](const Tensor& v) { return v.log(); },
    [](const Tensor& x) { return x; },
    [](const Tensor& x, const Tensor& score) { return score * x.exp() + 1; }, 0.5};

constexpr auto whole_numbers =
    "only whole numbers, each a {1}; leave out any preprocessing, or declare other units";

// The limit of a count is part of its support's name, since the base measure depends on it.
constexpr std::array supports{
    Support{.name = "real", .moves = Moves::slide},
    Support{"binary", Moves::flip, 0, 1, true, nullptr, "only 0 and 1; add --binarise"},
    Support{"spin", Moves::flip, -1, 1, true, nullptr,
            "only -1 and 1; add --spins for 0 and 1, with --binarise for other values"},
    Support{"one-hot", Moves::change_state, 0, 1, false, nullptr,
            "whole codes from 0 to {0}; recode the data, or change --set model.states"},
    Support{"pool", Moves::change_state, 0, 1, true},
    Support{"positive", Moves::slide, 0, HUGE_VAL, false, &exponential,
            "only positive values; for counts, add --dequantise"},
    Support{.name = "angle", .moves = Moves::slide, .domain = detail::angle_domain},
    Support{.name = "interval", .moves = Moves::slide, .domain = detail::interval_domain},
    Support{.name = "sphere", .moves = Moves::slide, .domain = detail::sphere_domain},
    Support{.name = "simplex", .moves = Moves::slide, .domain = detail::simplex_domain},
    Support{.name = "region", .moves = Moves::slide, .domain = detail::region_domain},
    Support{"ordered", Moves::step, 0, HUGE_VAL, false, nullptr,
            "whole levels from 0 to {0}; if they count from 1, subtract 1"},
    Support{"count from 0", Moves::step, 0, HUGE_VAL, false, nullptr, whole_numbers},
    Support{"count from 0 to ", Moves::step, 0, HUGE_VAL, false, nullptr, whole_numbers}};

}  // namespace

const Support& detail::support_of(const Units& units) {
  static constexpr Support own{
      .name = "", .moves = Moves::own, .takes = "whole codes from 0 to {0}; recode the data"};
  const auto* found = std::ranges::find_if(supports, [&](const Support& support) {
    return support.name.ends_with(' ') ? units.support.starts_with(support.name)
                                       : units.support == support.name;
  });
  return found != supports.end() ? *found : own;
}

std::optional<double> detail::count_limit(const Units& units) {
  const auto& support = support_of(units);
  if (support.moves != Moves::step) return std::nullopt;
  if (is_ordered(units)) return units.high;
  return parse<double>(units.support.substr(support.name.size())).value_or(support.high);
}

Tensor detail::outside_support(const Units& units, const Tensor& cells) {
  const auto& support = support_of(units);
  if (support.moves == Moves::flip)
    return (cells != 1) & (support.low == 0 ? cells != 0 : cells.to(torch::kDouble) != support.low);
  if (support.moves == Moves::slide)
    return (cells.to(torch::kDouble) <= support.low) | (cells.to(torch::kDouble) >= support.high);
  const auto last = count_limit(units).value_or(static_cast<double>(units.states - 1));
  return cells.to(torch::kDouble).round().clamp(0, last) != cells;
}

int64_t Units::count() const { return c10::multiply_integers(shape); }

bool Units::discrete() const {
  const auto moves = detail::support_of(*this).moves;
  return moves == Moves::flip || moves == Moves::change_state;
}

bool Units::counts() const { return detail::support_of(*this).moves == Moves::step; }

Units binary(c10::IntArrayRef shape) { return {"binary", shape.vec()}; }
Units spin(c10::IntArrayRef shape) { return {"spin", shape.vec()}; }
Units real(c10::IntArrayRef shape) { return {"real", shape.vec()}; }
Units positive(c10::IntArrayRef shape) { return {"positive", shape.vec()}; }

Units unbounded_counts(c10::IntArrayRef shape) { return {"count from 0", shape.vec()}; }

Units counts_up_to(c10::IntArrayRef shape, int64_t most) {
  if (most < 1) detail::fail("counts need a limit of at least 1, not {}", most);
  return {fmt::format("count from 0 to {}", most), shape.vec()};
}

Units ordered(c10::IntArrayRef shape, int64_t levels) {
  if (levels < 2 || levels > 10'000)
    detail::fail("ordered units take from 2 to 10,000 levels, not {}", levels);
  return {.support = "ordered", .shape = shape.vec(), .high = static_cast<double>(levels - 1)};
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
