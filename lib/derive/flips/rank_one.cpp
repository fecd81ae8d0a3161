#include "derive/flips/rank_one.hpp"

#include <fmt/format.h>

#include "ir/ops/contractions.hpp"
#include "ir/ops/functions.hpp"
#include "ir/ops/joins.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {

RankOneMoves::RankOneMoves(Program& program, const Expr& v, int64_t offset, const Expr& delta, int64_t states)
    : program_(program),
      v_(v),
      offset_(offset),
      delta_(delta),
      states_(states),
      jacobians_(program, v),
      local_(program, v, offset, delta, states) {}

Expr RankOneMoves::outer(const Expr& by_move, const Expr& matrix) {
  return program_.multiply(program_.gather(program_.transpose(by_move), Index(matrix.width, 0)), matrix);
}

Expr RankOneMoves::slopes(const Node* node) {
  const auto all = jacobians_.matrix(node);
  if (all.is_zero() || delta_.width == v_.width) return all;
  return program_.transpose(program_.gather(program_.transpose(all), index_range(offset_, delta_.width)));
}

Expr RankOneMoves::moved(const Node* node) {
  if (const auto& parts = local_.of(node); parts && parts->empty()) return expr_of(node);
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
  if (node.as<Linear>() != nullptr && states_ == 1) {
    const auto* x = node.operands[0];
    if (const auto& parts = local_.of(x);
        parts && parts->size() == 1 && is_injective(parts->front().sources)) {
      // Each unit moves one column, so the map gains that column's row of its matrix.
      const auto& [changes, columns, units] = parts->front();
      const auto rows = program_.scatter(program_.indicator(units, delta_.width), columns, x->width);
      return program_.add(&node, outer(program_.scatter(changes, units, delta_.width),
                                       node.op->push_forward(program_, node, 0, rows)));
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
  }
  if (const auto& parts = local_.of(&node)) {
    auto changes = number(0, delta_.width * node.width);
    for (auto [entries, places, units] : *parts) {
      for (size_t e = 0; e < places.size(); ++e) places[e] += units[e] * node.width;
      changes = program_.add(changes, program_.scatter(entries, places, changes.width));
    }
    return program_.add(&node, with_height(program_, changes, delta_.width));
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
  auto total = number(0, delta_.width);
  if (const auto& parts = local_.of(node)) {
    for (const auto& part : *parts)
      total = program_.add(
          total, program_.scatter(part.times(program_, weight).entries, part.sources, delta_.width));
  } else if (const auto sums =
                 program_.sum(program_.multiply(weight, program_.add(moved(node), -1 * Expr(node))));
             !sums.is_zero()) {
    total = program_.transpose(program_.repeat(sums, true, delta_.width));
  }
  return states_ == 1 ? total : program_.multiply(total, delta_);
}

}  // namespace harmonium::detail
