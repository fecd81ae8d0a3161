#pragma once

#include "ir/op.hpp"

// Derivatives of a program, as more of the same program.
namespace harmonium::detail {

/// Nodes that count as constants.
using Frozen = std::function<bool(const Node*)>;

/// ∂target/∂node for each node between one input and the target.
using Adjoints = std::map<const Node*, Expr, UsersFirst>;

/// Adds `adjoint` to the adjoint of `x`, and so Σⱼ adjointⱼ·xⱼ to the target.
void seed(Program& program, Adjoints& adjoints, const Expr& x, const Expr& adjoint);

/// Completes `adjoints` down to `input`, and returns the gradient.
Expr differentiate(Program& program, Adjoints& adjoints, const Expr& input);

/// The pointwise nodes' part of the target's Hessian is the symmetric part of Σ Σⱼ weightⱼ ∇aⱼ ∇bⱼ′ over
/// these.
struct SecondOrderTerm {
  Expr weight;
  const Node* a;
  const Node* b;
};
std::vector<SecondOrderTerm> second_order_terms(Program& program, const Adjoints& adjoints,
                                                const Expr& input);

/// The node's degree in those of its operands that depend on `inputs`.
int own_degree(const Node& node, uint64_t inputs);

/// A value of width 1 as rest + Σ Σⱼ weightⱼ·nodeⱼ. Neither the rest nor a weight depends on the inputs, and
/// each node is an input or is nonlinear in its operands.
struct Summands {
  Expr rest;
  Adjoints weights;
};
Summands summands_of(Program& program, const Expr& x, uint64_t inputs);

/// The first node that keeps `x` from being a polynomial of at most this degree in `input`; null if none.
const Node* beyond_degree(const Expr& x, const Expr& input, int limit);

}  // namespace harmonium::detail
