#pragma once

#include "structure/program/evaluate.hpp"
#include "structure/program/routes.hpp"

namespace harmonium::detail {

/// Quadratics that pool squared filters: ∇ηₖ = Σ_f P_fk (gain_f·C_f′v + offset_f)·C_f. All but `gram` are
/// constants.
struct PooledSquares {
  Expr gram;     ///< ‖∇ηₖ‖² as it comes from fans
  Expr filters;  ///< C
  Expr pools;    ///< P
  Expr gains;
  Expr offsets;
};

/// Empty unless `eta` is a matrix product of that form.
std::optional<PooledSquares> as_pooled_squares(Routes& routes, const Node& eta, const Expr& gram);

/// Gives the evaluator each gram for which `pooled_gram` takes fewer products than the fans, at this many
/// rows.
void evaluate_pooled_squares(Evaluator& evaluate, const std::vector<PooledSquares>& all, const Tensor& v);

}  // namespace harmonium::detail
