#include "derive/score/tangents.hpp"

namespace harmonium::detail {

Tangents::Tangents(ClosedFormJacobians& routes, const Node* start, const Expr& tangent, Frozen frozen)
    : routes_(routes),
      frozen_(std::move(frozen)),
      whole_jacobian_(start->is_input() && tangent == routes.program.identity(start->width)),
      known_{{start, start->is_input() ? routes.program.multiply(tangent, routes.of(start).front().factor)
                                       : tangent}} {}

Expr Tangents::of(const Expr& x) {
  if (!routes_.varies(x)) return number(0, x.width);
  if (!known_.contains(x.node)) known_.emplace(x.node, find(*x.node));
  return x.scale * known_.at(x.node);
}

bool Tangents::knows(const Expr& x) const {
  return std::ranges::all_of(routes_.of(x), [&](const auto& route) { return known_.contains(route.core); });
}

Expr Tangents::find(const Node& node) {
  auto& program = routes_.program;
  auto total = number(0, node.width);
  if (frozen_ && frozen_(&node)) return total;
  // A chain of elementwise steps multiplies the batched tangent once.
  if (const auto routes = routes_.of(&node); routes.size() == 1 && routes[0].core != &node)
    return program.multiply(routes_.picked(of(routes[0].core), routes[0].picks), routes[0].factor);
  if (const auto closed = whole_jacobian_ ? routes_.jacobian(&node, frozen_) : std::nullopt) return *closed;
  for (size_t k = 0; k < node.operands.size(); ++k) {
    const auto tangent = of(node.operands[k]);
    program.set_origin(node.origin);
    if (!tangent.is_zero()) total = program.add(total, node.op->push_forward(program, node, k, tangent));
  }
  return total;
}

}  // namespace harmonium::detail
