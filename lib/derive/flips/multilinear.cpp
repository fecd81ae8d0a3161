#include "derive/flips/multilinear.hpp"

#include "ir/ops/arithmetic.hpp"

namespace harmonium::detail {

bool MultilinearTerms::moves(const Node* node) {
  return !std::ranges::all_of(reach_.of({node}), Reach::is_empty);
}

const std::vector<bool>& MultilinearTerms::bent(const Node* node) {
  if (const auto known = bent_.find(node); known != bent_.end()) return known->second;
  auto columns = node == v_.node || !moves(node) ? std::vector<bool>(node->width) : find_bent(*node);
  const auto sets = reach_.of({node});
  for (size_t j = 0; j < columns.size(); ++j) columns[j] = columns[j] && !Reach::is_empty(sets[j]);
  return bent_[node] = std::move(columns);
}

std::vector<bool> MultilinearTerms::find_bent(const Node& node) {
  if (!is_product(node) && own_degree(node, v_.node->inputs) > 1) return {};
  if (std::ranges::any_of(node.operands, [&](const Node* x) { return bent(x).empty(); })) return {};
  const auto& first = bent(node.operands.front());
  std::vector<bool> columns(node.width);
  if (node.as<Pointwise>() != nullptr) {
    for (const auto* operand : node.operands) {
      const auto& own = bent(operand);
      for (int64_t j = 0; j < node.width; ++j) columns[j] = columns[j] || own[j];
    }
    if (!is_product(node)) return columns;
    const auto left = reach_.of({node.operands[0]}), right = reach_.of({node.operands[1]});
    for (int64_t j = 0; j < node.width; ++j)
      columns[j] = columns[j] || reach_.share_a_unit(left[j], right[j]);
  } else if (std::ranges::count(first, true) > 0) {
    const auto* picks = picks_of(node);
    const auto links = picks == nullptr ? node.op->links(node) : std::nullopt;
    const auto is_bent = [&](int64_t j) { return j >= 0 && first[j]; };
    for (int64_t j = 0; j < node.width; ++j)
      columns[j] = picks != nullptr
                       ? is_bent((*picks)[j])
                       : !links || std::ranges::any_of(links->groups[links->group_of[j]], is_bent);
  }
  return columns;
}

std::optional<Expr> MultilinearTerms::gradient(Adjoints terms) {
  for (const auto& [node, weight] : terms) {
    if (bent(node).empty() || std::ranges::count(bent(node), true) > 0) return std::nullopt;
  }
  // As `differentiate`, but not through functions of the context, whose slopes may be infinite.
  for (const auto& [node, adjoint] : terms) {
    program_.set_origin(node->origin);
    for (size_t k = 0; k < node->operands.size() && moves(node); ++k) {
      if (moves(node->operands[k]))
        seed(program_, terms, node->operands[k], node->op->pull_back(program_, *node, k, adjoint));
    }
  }
  return terms.contains(v_.node) ? terms.at(v_.node) : number(0, v_.width);
}

}  // namespace harmonium::detail
