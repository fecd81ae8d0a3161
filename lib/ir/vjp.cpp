#include "ir/vjp.hpp"

#include <ranges>

#include "ir/op.hpp"
#include "ir/ops/arithmetic.hpp"
#include "ir/ops/joins.hpp"

namespace harmonium::detail {
namespace {

struct PullBack : Op {
  PullBack(size_t operand, bool has_rows) : k(operand), rows(has_rows) {}
  std::vector<uint64_t> settings() const override { return {k}; }
  Tensor evaluate(const Node& /*node*/, Evaluator& /*evaluator*/) const override {
    throw std::logic_error("only a tape keeps the graph that a pull-back needs");
  }
  OpRole role(const Node& /*node*/) const override { return OpRole::pull_back; }
  uint64_t inputs(uint64_t of_operands) const override { return rows ? of_operands : 0; }
  size_t k;
  bool rows;
};

/// For y = (x∘c)M, where x needs no gradient and c is a constant: x′ȳ gives the gradients by both M and c,
/// which spares the product ȳM′. Returns whether the node has that form.
bool seed_through_scaled_product(Program& program, const Node& node, const Expr& adjoint,
                                 const Nodes& varying, Adjoints& adjoints) {
  if (node.op->role(node) != OpRole::product || !node.has_rows() || !is_product(*node.operands[0]))
    return false;
  const auto *matrix = node.operands[1], *x = node.operands[0]->operands[0],
             *c = node.operands[0]->operands[1];
  if (c->has_rows()) std::swap(x, c);
  if (c->has_rows() || c->height > 1 || x->width != matrix->height || varying.contains(x) ||
      !varying.contains(c) || !varying.contains(matrix))
    return false;
  const auto outer = program.outer(x, adjoint, matrix->height);
  seed(program, adjoints, matrix,
       program.multiply(outer, program.gather(program.transpose(c), Index(matrix->width, 0))));
  seed(program, adjoints, c, program.transpose(program.sum(program.multiply(outer, matrix))));
  return true;
}

Expr share_of_operand(Program& program, const Node& node, size_t k, const Expr& adjoint) {
  const auto& operand = *node.operands[k];
  auto share = node.op->vjp(program, node, k, adjoint);
  if (!share) {
    return adjoint.scale * Expr(program.make(std::make_shared<PullBack>(k, operand.has_rows()),
                                             {&node, adjoint.node}, operand.width, operand.height));
  }
  if (operand.height == 1) share = program.fold(*share);
  return operand.has_rows() || share->is_constant() ? *share : program.sum_rows(*share);
}

}  // namespace

std::vector<Expr> vjp(Program& program, Adjoints adjoints, const std::vector<const Node*>& leaves) {
  std::vector<Expr> roots;
  for (const auto& [node, adjoint] : adjoints) roots.emplace_back(node);
  Nodes varying(leaves.begin(), leaves.end());
  const auto nodes = nodes_under(roots);
  for (const auto* node : std::views::reverse(nodes)) {
    if (!node->op->flat() &&
        std::ranges::any_of(node->operands, [&](const Node* x) { return varying.contains(x); }))
      varying.insert(node);
  }
  std::map<const Node*, std::pair<Index, std::vector<Expr>>> slices;
  // Operands sort after their users, so the loop reaches the entries that it adds.
  for (auto& [node, adjoint] : adjoints) {
    if (slices.contains(node))
      adjoint = program.add(adjoint, joined(program, slices[node].second, slices[node].first, node->width));
    program.set_origin(node->origin);
    if (!adjoint.is_zero() && seed_through_scaled_product(program, *node, adjoint, varying, adjoints))
      continue;
    for (size_t k = 0; k < node->operands.size() && varying.contains(node) && !adjoint.is_zero(); ++k) {
      const auto* operand = node->operands[k];
      if (!varying.contains(operand)) continue;
      if (node->op->role(*node) == OpRole::slice) {
        slices[operand].first.push_back(picks_of(*node)->front());
        slices[operand].second.push_back(adjoint);
        adjoints.try_emplace(operand, number(0, operand->width));
        continue;
      }
      const auto share = share_of_operand(program, *node, k, adjoint);
      // Each share of a transposed matrix is turned by itself, which costs nothing for a product.
      if (operand->op->role(*operand) == OpRole::transpose) {
        seed(program, adjoints, operand->operands[0], program.transpose(share));
      } else {
        seed(program, adjoints, operand, share);
      }
    }
  }
  std::vector<Expr> gradients;
  for (const auto* leaf : leaves)
    gradients.push_back(adjoints.contains(leaf) ? adjoints.at(leaf) : number(0, leaf->width));
  return gradients;
}

size_t pulled_operand(const Node& node) { return node.as<PullBack>()->k; }

}  // namespace harmonium::detail
