#include "structure/rules/row_total.hpp"

#include "kernels/row_products.hpp"
#include "structure/rules/arithmetic.hpp"
#include "structure/rules/rearrangements.hpp"

namespace harmonium::detail {

RowTotal& RowTotal::add(const Expr& x, std::vector<Tensor> weights) {
  // A value that two sums share would be opened once for each.
  constexpr size_t most_terms = 16;
  if (x.is_zero()) return *this;
  if (x.width == 1 && is_open(x.node) && terms_.size() < most_terms) {
    const auto& operands = x.node->operands;
    if (is_row_sum(*x.node)) return add(x.scale * Expr(operands[0]), weights);
    if (const auto addends = addends_of(*x.node); !addends.empty()) {
      for (const auto& addend : addends) add(x.scale * addend, weights);
      return *this;
    }
    for (size_t k = 0; is_product(*x.node) && k < 2; ++k) {
      if (!is_open(operands[k]) || !is_row_sum(*operands[k])) continue;
      weights.push_back(evaluate_.value(operands[1 - k]));
      return add(x.scale * Expr(operands[k]), weights);
    }
  }
  if (x.node != nullptr)
    factorise(x.node, kernels::most_wide_factors - std::ranges::count_if(weights, has_columns), weights);
  terms_.push_back(
      {x.scale * static_cast<double>(std::ranges::any_of(weights, has_columns) ? 1 : x.width), weights});
  return *this;
}

void RowTotal::factorise(const Node* node, size_t room, std::vector<Tensor>& factors) {
  const auto* base = base_of_square(*node);
  if (room > 1 && is_open(node) && base != nullptr) {
    factors.insert(factors.end(), 2, evaluate_.value(base));
  } else if (room > 1 && is_open(node) && is_product(*node)) {
    const auto before = factors.size();
    factorise(node->operands[0], room - 1, factors);
    factorise(node->operands[1], room - (factors.size() - before), factors);
  } else {
    factors.push_back(evaluate_.value(is_broadcast(*node) ? node->operands[0] : node));
  }
}

}  // namespace harmonium::detail
