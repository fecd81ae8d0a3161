#pragma once

#include "structure/program.hpp"

// Derivatives of a program, as more of the same program.
namespace harmonium::detail {

/// ∂node/∂(operand k), for a pointwise node.
Expr partial(Program& program, const Node& node, size_t k);

/// What the adjoint of `node` adds to that of its operand k.
Expr pull_back(Program& program, const Node& node, size_t k, const Expr& adjoint);

/// ∂target/∂node for each node between one input and the target.
using Adjoints = std::map<const Node*, Expr, UsersFirst>;

/// Adds `adjoint` to the adjoint of `x`, and so Σⱼ adjointⱼ·xⱼ to the target.
void seed(Program& program, Adjoints& adjoints, const Expr& x, const Expr& adjoint);

/// Completes `adjoints` down to `input`, and returns the gradient.
Expr differentiate(Program& program, Adjoints& adjoints, const Expr& input);

/// The target's Hessian is the symmetric part of Σ Σⱼ weightⱼ ∇aⱼ ∇bⱼ′ over these.
struct SecondOrderTerm {
  Expr weight;
  const Node* a;
  const Node* b;
};
std::vector<SecondOrderTerm> second_order_terms(Program& program, const Adjoints& adjoints,
                                                const Expr& input);

/// Throws an Obstacle, which begins with `subject`, unless `x` is a polynomial of at most this degree in
/// `input`.
void require_degree(const Expr& x, const Expr& input, int limit, const std::string& subject);

}  // namespace harmonium::detail
