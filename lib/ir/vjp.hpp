#pragma once

#include "ir/calculus.hpp"

namespace harmonium::detail {

/// The gradient by each of `leaves` of Σ adjoint·node over `adjoints`, as more of the same program. Each
/// adjoint has its node's shape, as each gradient has its leaf's.
std::vector<Expr> vjp(Program& program, Adjoints adjoints, const std::vector<const Node*>& leaves);

/// A node of `OpRole::pull_back` has another node and that one's adjoint for its operands. It is autograd's
/// gradient by this operand of the other node.
size_t pulled_operand(const Node& node);

}  // namespace harmonium::detail
