#include "compile/rewrite.hpp"

#include "compile/schedule.hpp"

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
    return target_.materialise(*fused);
  const auto* made = target_.make(node.op, operands, node.width, node.height);
  if (slot_of(node)) recorded.emplace_back(&node, made);
  return made;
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
