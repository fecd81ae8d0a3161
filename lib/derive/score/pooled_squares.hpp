#pragma once

#include "compile/rewrite.hpp"
#include "derive/score/closed_form_jacobians.hpp"
#include "ir/evaluate.hpp"

namespace harmonium::detail {

/// Quadratics that pool squared filters: ∇ηₖ = Σ_f P_fk (gain_f·C_f′v + offset_f)·C_f. All but `gram` are
/// constants.
struct PooledSquares {
  Expr gram;     ///< ‖∇ηₖ‖² as it comes from batched tangents
  Expr filters;  ///< C
  Expr pools;    ///< P
  Expr gains;
  Expr offsets;
};

/// Empty unless `eta` is a matrix product of that form.
std::optional<PooledSquares> as_pooled_squares(ClosedFormJacobians& routes, const Node& eta,
                                               const Expr& gram);

/// Whether `pooled_gram` takes fewer products than the batched tangents, for these rows.
bool pays(const PooledSquares& squares, const Tensor& v, Constants& constants);

/// The gram by `pooled_gram`, to take the place of its node.
Replacements::value_type pooled_replacement(Program& program, const PooledSquares& squares, const Expr& v,
                                            Constants& constants);

}  // namespace harmonium::detail
