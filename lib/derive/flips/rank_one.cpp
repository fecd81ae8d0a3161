#include "derive/flips/rank_one.hpp"

#include <fmt/format.h>

#include <numeric>
#include "ir/ops/contractions.hpp"
#include "ir/ops/functions.hpp"
#include "ir/ops/joins.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {

RankOneMoves::RankOneMoves(Program& program, const Expr& v, int64_t offset, const Expr& delta, int64_t states)
    : program_(program), v_(v), offset_(offset), delta_(delta), states_(states), jacobians_(program, v) {}

const std::optional<RankOneMoves::Slots>& RankOneMoves::slots_of(const Node* node) {
  if (!slots_.contains(node)) slots_.emplace(node, find_slots(*node));
  return slots_.at(node);
}

std::optional<RankOneMoves::Slots> RankOneMoves::find_slots(const Node& node) {
  if (&node == v_.node) {
    Index units(v_.width, -1);
    std::iota(units.begin() + offset_, units.begin() + offset_ + delta_.width, 0);
    return Slots{{units, program_.add(v_, program_.gather(delta_, units))}};
  }
  Slots all;  // Of the operands.
  for (const auto* operand : node.operands) {
    if (!Expr(operand).depends_on(v_.node->inputs)) continue;
    const auto& own = slots_of(operand);
    if (!own) return std::nullopt;
    all.insert(all.end(), own->begin(), own->end());
  }
  if (all.empty()) return all;
  program_.set_origin(node.origin);
  if (const auto* picks = picks_of(node)) {
    for (auto& [units, value] : all)
      std::tie(units, value) = std::pair(composed(units, *picks), program_.gather(value, *picks));
    std::erase_if(all, [](const Slot& slot) { return std::ranges::max(slot.units) < 0; });
    return all;
  }
  if (node.as<Pointwise>() == nullptr) return std::nullopt;

  Slots slots;
  for (const auto& given : all) {
    for (int64_t j = 0; j < node.width; ++j) {
      if (given.units[j] < 0) continue;
      const auto has_room = [&](const Slot& slot) {
        return slot.units[j] < 0 || slot.units[j] == given.units[j];
      };
      const auto found = std::ranges::find_if(slots, has_room);
      (found != slots.end() ? *found : slots.emplace_back(Index(node.width, -1))).units[j] = given.units[j];
    }
    if (std::ssize(slots) > threshold(Threshold::most_routes)) return std::nullopt;
  }
  for (auto& [units, value] : slots) {
    std::vector<Expr> operands;
    for (const auto* operand : node.operands) operands.push_back(operand_in_slot(operand, units));
    value = node.op->rebuild(program_, node, operands);
  }
  return slots;
}

/// Each column of a local operand, when the unit that `units` has for that column moves.
Expr RankOneMoves::operand_in_slot(const Node* operand, const Index& units) {
  const auto width = operand->width;
  auto total = number(0, width);
  auto unmoved = index_range(0, width);
  for (const auto& [own, value] : slots_of(operand).value()) {
    if (own == units) return value;
    Index columns(width, -1);
    for (int64_t j = 0; j < width; ++j) {
      if (own[j] >= 0 && own[j] == units[j]) std::swap(columns[j], unmoved[j]);
    }
    total = program_.add(total, program_.gather(value, columns));
  }
  return program_.add(total, program_.gather(expr_of(operand), unmoved));
}

Expr RankOneMoves::outer(const Expr& by_move, const Expr& matrix) {
  return program_.multiply(program_.gather(program_.transpose(by_move), Index(matrix.width, 0)), matrix);
}

Expr RankOneMoves::indicator(const Index& units) {
  Index owners, present;
  for (const auto unit : units) {
    owners.push_back(std::max<int64_t>(unit, 0));
    present.push_back(std::min<int64_t>(unit, 0));
  }
  return program_.multiply(program_.indicator(owners, delta_.width), program_.gather(number(1, 1), present));
}

Expr RankOneMoves::slopes(const Node* node) {
  const auto all = jacobians_.matrix(node);
  if (all.is_zero() || delta_.width == v_.width) return all;
  return program_.transpose(program_.gather(program_.transpose(all), index_range(offset_, delta_.width)));
}

Expr RankOneMoves::moved(const Node* node) {
  if (const auto& slots = slots_of(node); slots && slots->empty()) return expr_of(node);
  if (!moved_.contains(node)) moved_.emplace(node, find_moved(*node));
  return moved_.at(node);
}

Expr RankOneMoves::find_moved(const Node& node) {
  if (delta_.width * node.width > threshold(Threshold::largest_batched_tangent))
    throw Obstacle(fmt::format("the moves of '{}' are too many to hold for one row", node.origin));
  // Copies of columns stay a gather, which a later sum need not store.
  if (const auto* picks = picks_of(node); picks != nullptr && node.operands[0]->width < node.width &&
                                          (!is_local(&node) || node.operands[0] != v_.node))
    return program_.gather(moved(node.operands[0]), *picks);
  if (beyond_degree(&node, v_, 1) == nullptr) {
    const auto matrix = slopes(&node);
    if (states_ == 1 || matrix.is_zero()) return program_.add(&node, outer(delta_, matrix));
    const auto left = program_.transpose(
        at_present_states(program_.transpose(program_.repeat(matrix, false, delta_.width))));
    return program_.add(&node, program_.add(matrix, -1 * left));
  }
  const auto difference = [&](const Slot& slot, const Node* of) {
    return program_.add(slot.value, -1 * Expr(of));
  };
  if (const auto& slots = slots_of(&node); slots && states_ == 1) {
    Expr total = &node;
    for (const auto& slot : *slots)
      total = program_.add(total, program_.multiply(difference(slot, &node), indicator(slot.units)));
    return total;
  }
  if (node.as<Linear>() != nullptr && states_ == 1) {
    const auto* x = node.operands[0];
    if (const auto& slots = slots_of(x); slots && slots->size() == 1 && is_injective(slots->front().units)) {
      const auto& units = slots->front().units;
      return program_.add(&node, outer(program_.scatter(difference(slots->front(), x), units, delta_.width),
                                       node.op->push_forward(program_, node, 0, indicator(units))));
    }
    // Distances to fixed points. Their rounding is then that of F, which any difference of F has.
    if (const auto* targets = node.as<Linear>()->targets(); targets != nullptr) {
      if (const auto products = as_matrix_products(program_, x, *targets, node.width, 2);
          products && products->node != nullptr) {
        const auto after = program_.add(
            &node, products->scale * program_.add(moved(products->node), -1 * products->unscaled()));
        const auto last = x->op->instruction();
        return last && last->code == kernels::Opcode::power ? called(program_, "relu", after)
                                                            : after;  // A root may follow.
      }
    }
    // A sum of local values gains each of their changes, in the direction of the unit that caused it.
    if (const auto* targets = node.as<Linear>()->targets(); targets != nullptr && slots_of(x)) {
      auto changes = number(0, delta_.width * node.width);
      for (const auto& slot : slots_of(x).value()) {
        auto places = slot.units;
        for (int64_t j = 0; j < x->width; ++j)
          places[j] = places[j] < 0 ? -1 : places[j] * node.width + (*targets)[j];
        changes = program_.add(changes, program_.scatter(difference(slot, x), places, changes.width));
      }
      return program_.add(&node, with_height(program_, changes, delta_.width));
    }
  }
  std::vector<Expr> operands;
  for (const auto* operand : node.operands) operands.push_back(moved(operand));
  program_.set_origin(node.origin);
  return node.op->rebuild(program_, node, operands);
}

Expr RankOneMoves::at_present_states(const Expr& x) {
  Index units(delta_.width);
  for (int64_t d = 0; d < delta_.width; ++d) units[d] = d / states_;
  const auto present = program_.multiply(program_.gather(v_, index_range(offset_, delta_.width)), x);
  return program_.gather(program_.scatter(present, units, delta_.width / states_), units);
}

Expr RankOneMoves::change_along(const Expr& gradient) {
  const auto own = program_.gather(gradient, index_range(offset_, delta_.width));
  return states_ == 1 ? program_.multiply(delta_, own) : program_.add(own, -1 * at_present_states(own));
}

Expr RankOneMoves::change(const Expr& weight, const Node* node) {
  const auto weighted = [&](const Expr& after) {
    return program_.multiply(weight, program_.add(after, -1 * Expr(node)));
  };
  auto total = number(0, delta_.width);
  const auto& slots = slots_of(node);
  if (!slots || states_ > 1) {
    const auto sums = program_.sum(weighted(moved(node)));
    if (!sums.is_zero()) total = program_.transpose(program_.repeat(sums, true, delta_.width));
    return states_ == 1 ? total : program_.multiply(total, delta_);
  }
  for (const auto& [units, value] : *slots)
    total = program_.add(total, program_.scatter(weighted(value), units, delta_.width));
  return total;
}

}  // namespace harmonium::detail
