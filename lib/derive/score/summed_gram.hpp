#pragma once

#include "derive/score/closed_form_jacobians.hpp"

namespace harmonium::detail {

/// Σⱼ weightⱼ ∇aⱼ·∇bⱼ for a constant weight, where a and b are affine in one layer of features, as in the
/// squared error of a reconstruction. Each Jacobian is then a sum of terms M·diag(s)·L in which only s has
/// rows, and each pair of terms gives s′[(M′M)∘(L·diag(weight)·L′)]s. That is one product for each row, where
/// the Jacobians would take one for each unit. Empty if the values have another form.
std::optional<Expr> summed_gram(ClosedFormJacobians& routes, const Expr& weight, const Expr& a,
                                const Expr& b);

}  // namespace harmonium::detail
