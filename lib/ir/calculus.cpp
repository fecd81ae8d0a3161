#include "ir/calculus.hpp"

#include <ranges>

namespace harmonium::detail {

void seed(Program& program, Adjoints& adjoints, const Expr& x, const Expr& adjoint) {
  if (x.node == nullptr || adjoint.is_zero()) return;
  auto& total = adjoints.try_emplace(x.node, number(0, x.width)).first->second;
  total = program.add(total, x.scale * adjoint);
}

Expr differentiate(Program& program, Adjoints& adjoints, const Expr& input) {
  const auto by = input.node->inputs;
  // Operands sort after their users, so the loop reaches the entries that it adds.
  for (const auto& [node, adjoint] : adjoints) {
    program.set_origin(node->origin);
    for (size_t k = 0; k < node->operands.size(); ++k) {
      if ((node->slopes & node->operands[k]->slopes & by) != 0)
        seed(program, adjoints, node->operands[k], node->op->pull_back(program, *node, k, adjoint));
    }
  }
  return adjoints.contains(input.node) ? adjoints.at(input.node) : number(0, input.width);
}

std::vector<SecondOrderTerm> second_order_terms(Program& program, const Adjoints& adjoints,
                                                const Expr& input) {
  std::vector<SecondOrderTerm> terms;
  for (const auto& [node, adjoint] : adjoints) {
    const auto* op = node->as<Pointwise>();
    const auto& x = node->operands;
    for (size_t k = 0; op != nullptr && k < x.size(); ++k) {
      for (size_t l = k; l < x.size(); ++l) {
        if ((node->slopes & x[k]->slopes & x[l]->slopes & input.node->inputs) == 0) continue;
        const auto second = op->second_partial(program, *node, k, l);
        if (second.is_zero() || adjoint.is_zero()) continue;
        terms.push_back({(k == l ? 1 : 2) * program.multiply(adjoint, second), x[k], x[l]});
      }
    }
  }
  return terms;
}

int own_degree(const Node& node, uint64_t inputs) {
  std::vector<int> degrees;
  for (const auto* operand : node.operands) degrees.push_back((operand->inputs & inputs) != 0 ? 1 : 0);
  return node.op->degree(degrees);
}

Summands summands_of(Program& program, const Expr& x, uint64_t inputs) {
  if (!x.depends_on(inputs)) return {x, {}};
  Summands result;
  // x = rest + Σ adjoint·node holds throughout, as each affine node is traded for its operands.
  Adjoints adjoints;
  seed(program, adjoints, x, number(1, 1));
  for (const auto& [node, adjoint] : adjoints) {
    program.set_origin(node->origin);
    if (adjoint.is_zero()) continue;
    if (own_degree(*node, inputs) > 1) {
      result.weights.emplace(node, adjoint);
      continue;
    }
    std::vector<Expr> at_zero;
    for (size_t k = 0; k < node->operands.size(); ++k) {
      const auto operand = expr_of(node->operands[k]);
      at_zero.push_back(operand.depends_on(inputs) ? number(0, operand.width) : operand);
      if (operand.depends_on(inputs))
        seed(program, adjoints, operand, node->op->pull_back(program, *node, k, adjoint));
    }
    const auto offset = node->op->rebuild(program, *node, at_zero);
    result.rest = program.add(result.rest, program.sum(program.multiply(adjoint, offset)));
  }
  return result;
}

const Node* beyond_degree(const Expr& x, const Expr& input, int limit) {
  const auto depends = [&](const Node* node) { return (node->inputs & input.node->inputs) != 0; };
  std::map<const Node*, int> known{{input.node, 1}};
  const auto nodes = nodes_under({x}, depends);
  for (const auto* node : std::views::reverse(nodes)) {
    if (!depends(node) || node == input.node) continue;
    std::vector<int> degrees;
    for (const auto* operand : node->operands) degrees.push_back(known[operand]);
    known[node] = node->op->degree(degrees);
    if (known[node] > limit) return node;
  }
  return nullptr;
}

}  // namespace harmonium::detail
