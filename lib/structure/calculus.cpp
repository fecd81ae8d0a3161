#include "structure/calculus.hpp"

#include <fmt/format.h>

namespace harmonium::detail {
namespace {

Expr differentiate_call(Program& program, const Node& node, Index by) {
  by.insert(by.end(), node.index.begin(), node.index.end());
  return program.elementwise(node.call, {node.operands.begin(), node.operands.end()}, by);
}

Expr second_partial(Program& program, const Node& node, size_t k, size_t l) {
  switch (node.kind) {
    case Kind::multiply:
      return number(k == l ? 0 : 1, node.width);
    case Kind::power:
      return node.number * (node.number - 1) * program.power(node.operands[0], node.number - 2);
    case Kind::elementwise:
      return differentiate_call(program, node, {static_cast<int64_t>(k), static_cast<int64_t>(l)});
    default:
      return number(0, node.width);
  }
}

}  // namespace

Expr partial(Program& program, const Node& node, size_t k) {
  switch (node.kind) {
    case Kind::scale:
      return number(node.number, node.width);
    case Kind::add:
      return number(k == 0 ? 1 : node.number, node.width);
    case Kind::multiply:
      return node.operands[1 - k];
    case Kind::power:
      return node.number * program.power(node.operands[0], node.number - 1);
    case Kind::elementwise:
      return differentiate_call(program, node, {static_cast<int64_t>(k)});
    default:
      return number(1, node.width);
  }
}

Expr pull_back(Program& program, const Node& node, size_t k, const Expr& adjoint) {
  program.set_origin(node.origin);
  switch (node.kind) {
    case Kind::project:
      return program.project(adjoint, program.transpose(node.operands[1]));
    case Kind::gather:
      return program.scatter(adjoint, node.index, node.operands[0]->width);
    case Kind::scatter:
      return program.gather(adjoint, node.index);
    default:
      return program.multiply(adjoint, partial(program, node, k));
  }
}

void seed(Program& program, Adjoints& adjoints, const Expr& x, const Expr& adjoint) {
  if (x.node == nullptr || adjoint.is_zero()) return;
  auto& total = adjoints[x.node];
  total = program.add(total, x.scale * adjoint);
}

Expr differentiate(Program& program, Adjoints& adjoints, const Expr& input) {
  // Operands sort after their users, so the loop reaches the entries that it adds.
  for (const auto& [node, adjoint] : adjoints) {
    for (size_t k = 0; k < node->operands.size(); ++k) {
      const Expr operand = node->operands[k];
      if (operand.depends_on(input.node->inputs))
        seed(program, adjoints, operand, pull_back(program, *node, k, adjoint));
    }
  }
  return adjoints.contains(input.node) ? adjoints.at(input.node) : number(0, input.width);
}

std::vector<SecondOrderTerm> second_order_terms(Program& program, const Adjoints& adjoints,
                                                const Expr& input) {
  std::vector<SecondOrderTerm> terms;
  for (const auto& [node, adjoint] : adjoints) {
    const auto& x = node->operands;
    for (size_t k = 0; k < x.size(); ++k) {
      for (size_t l = k; l < x.size(); ++l) {
        if ((x[k]->inputs & x[l]->inputs & input.node->inputs) == 0) continue;
        const auto second = second_partial(program, *node, k, l);
        if (second.is_zero() || adjoint.is_zero()) continue;
        terms.push_back({(k == l ? 1 : 2) * program.multiply(adjoint, second), x[k], x[l]});
      }
    }
  }
  return terms;
}

void require_degree(const Expr& x, const Expr& input, int limit, const std::string& subject) {
  std::map<const Node*, int> known;
  const std::function<int(const Node*)> degree = [&](const Node* node) {
    if (!Expr(node).depends_on(input.node->inputs)) return 0;
    if (known.contains(node)) return known.at(node);
    int result = node->kind == Kind::multiply ? 0 : 1;
    for (const auto* operand : node->operands) {
      result = node->kind == Kind::multiply ? result + degree(operand) : std::max(result, degree(operand));
    }
    if (node->kind == Kind::power && node->number == 2) {
      result *= 2;
    } else if (node->kind == Kind::power || node->kind == Kind::elementwise) {
      result = limit + 1;
    }
    if (result > limit) throw Obstacle(fmt::format("'{}' {}", node->origin, subject));
    return known[node] = result;
  };
  if (x.node != nullptr) degree(x.node);
}

}  // namespace harmonium::detail
