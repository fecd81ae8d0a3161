#include "compile/rewrite.hpp"

#include "compile/indexed_sums.hpp"
#include "compile/schedule.hpp"
#include "ir/ops/contractions.hpp"
#include "ir/ops/joins.hpp"

namespace harmonium::detail {

const Node* Rewriter::operator()(const Node* node) {
  if (!copies_.contains(node)) copies_.emplace(node, copy(*node));
  return copies_.at(node);
}

const Node* Rewriter::copy(const Node& node) {
  if (const auto found = replacements_.find(&node); found != replacements_.end())
    return target_.materialise(found->second.scale * Expr((*this)(found->second.node)));
  std::vector<const Node*> operands;
  for (const auto* operand : node.operands) operands.push_back((*this)(operand));
  if (role_of(&node) == OpRole::alias) return operands.front();
  target_.set_origin(node.origin);
  if (const auto fused =
          role_of(&node) == OpRole::product ? without_product(operands[0], operands[1]) : std::nullopt)
    return target_.materialise(fused->node == nullptr ? *fused
                                                      : fused->scale * Expr(with_indexed_sum(fused->node)));
  if (const auto* map = node.as<Linear>(); map != nullptr && map->targets() != nullptr && node.is_batched()) {
    const auto products = as_matrix_products(target_, operands[0], *map->targets(), node.width, 1);
    if (products && products->height() == node.height) return target_.materialise(*products);
  }
  if (const auto add = node.op->instruction(); add && add->code == kernels::Opcode::add) {
    if (const auto whole = joined(target_, operands[0], add->c, operands[1])) return whole->node;
  }
  const auto* made = target_.make(node.op, operands, node.width, node.height);
  if (slot_of(node)) recorded.emplace_back(&node, made);
  return with_indexed_sum(made);
}

const Node* Rewriter::with_indexed_sum(const Node* node) {
  const auto fused = for_host_ ? as_indexed_sum(target_, *node) : std::nullopt;
  return fused && fused->node != nullptr ? target_.materialise(*fused) : node;
}

std::optional<Expr> Rewriter::without_product(const Node* x, const Node* matrix) {
  if (x->width != matrix->height) return std::nullopt;
  const Index everywhere(matrix->width, 0);
  if (matrix->width == 1) return target_.sum(target_.multiply(x, target_.transpose(matrix)));
  if (matrix->height == 1) return target_.multiply(target_.gather(x, everywhere), matrix);
  // As in Σᵢ xᵢWᵢₖ², which then never stores the squares.
  if (x->has_rows() || x->height > 1) return std::nullopt;
  if (const auto uniform = expr_of(x); uniform.node == nullptr) return uniform.scale * target_.fold(matrix);
  return target_.fold(target_.multiply(matrix, target_.gather(target_.transpose(x), everywhere)));
}

}  // namespace harmonium::detail
