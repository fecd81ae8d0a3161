#include "ir/op.hpp"

#include <fmt/format.h>

namespace harmonium::detail {
namespace {

[[noreturn]] void lacks_derivative(const Node& node) {
  throw Obstacle(fmt::format("'{}' has no rule for this derivative", node.origin));
}

}  // namespace

Links links_of_groups(const Selection& targets) {
  Links links{index_range(0, targets.width()), std::vector<Index>(targets.width())};
  for (int64_t j = 0; j < targets.size(); ++j) links.groups[targets.index()[j]].push_back(j);
  return links;
}

Formula Op::formula(const Node& node, Algebra& /*algebra*/, const Formulas& /*operands*/) const {
  throw std::logic_error(fmt::format("a node of '{}' has no formula", node.origin));
}

Effort Op::effort(const Node& node) const {
  return {static_cast<double>(std::max(node.width, node.operands.empty() ? 0 : node.operands[0]->width)),
          role(node) == OpRole::call ? 1 : 0.2};
}

Expr Op::rebuild(Program& program, const Node& node, const std::vector<Expr>& operands) const {
  std::vector<const Node*> nodes;
  for (const auto& x : operands) nodes.push_back(program.materialise(x));
  // A node that knows nothing of heights takes that of its new operands.
  const bool has_no_height =
      node.height == 1 && std::ranges::all_of(node.operands, [](const Node* x) { return x->height == 1; });
  const bool keeps_width = node.as<Pointwise>() == nullptr;
  return program.make(node.op, nodes, keeps_width ? node.width : nodes.front()->width,
                      has_no_height ? 0 : node.height);
}

Expr Op::pull_back(Program& /*program*/, const Node& node, size_t /*k*/, const Expr& /*adjoint*/) const {
  lacks_derivative(node);
}

Expr Op::push_forward(Program& /*program*/, const Node& node, size_t /*k*/, const Expr& /*tangent*/) const {
  lacks_derivative(node);
}

Expr Op::hessian_form(Program& /*program*/, const Node& node, const Expr& /*adjoint*/,
                      const std::vector<Expr>& /*tangents*/) const {
  lacks_derivative(node);
}

Expr Pointwise::second_partial(Program& /*program*/, const Node& node, size_t /*k*/, size_t /*l*/) const {
  return number(0, node.width);
}

Expr Pointwise::pull_back(Program& program, const Node& node, size_t k, const Expr& adjoint) const {
  return program.multiply(adjoint, partial(program, node, k));
}

Expr Pointwise::push_forward(Program& program, const Node& node, size_t k, const Expr& tangent) const {
  return program.multiply(tangent, partial(program, node, k));
}

std::optional<Expr> Linear::apply_squared(Program& /*program*/, const Node& /*node*/, const Node& /*other*/,
                                          const Expr& /*x*/) const {
  return std::nullopt;
}

std::optional<Expr> Linear::matrix(Program& /*program*/, const Node& /*node*/) const { return std::nullopt; }

Expr Linear::rebuild(Program& program, const Node& node, const std::vector<Expr>& operands) const {
  return push_forward(program, node, 0, operands.front());
}

Expr Linear::pull_back(Program& program, const Node& node, size_t /*k*/, const Expr& adjoint) const {
  return adjoint.is_zero() ? number(0, node.operands[0]->width) : apply_transposed(program, node, adjoint);
}

Expr Linear::push_forward(Program& program, const Node& node, size_t /*k*/, const Expr& tangent) const {
  return tangent.is_zero() ? number(0, node.width) : apply(program, node, tangent);
}

const Index* picks_of(const Node& node) {
  const auto* linear = node.as<Linear>();
  return linear == nullptr ? nullptr : linear->picks();
}

}  // namespace harmonium::detail
