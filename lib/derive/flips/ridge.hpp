#pragma once

#include "derive/flips/rank_one.hpp"
#include "ir/evaluate.hpp"

namespace harmonium::detail {

/// A summand Σₖ fₖ(uₖ), where u is affine in v and f is smooth and elementwise. It has the form of a hidden
/// family's log-normaliser, so its flips can be interpolated in the same way.
struct Ridge {
  /// Empty unless `summand` has that form.
  static std::optional<Ridge> find(const Expr& summand, const Expr& v, RankOneMoves& moves);

  /// The changes when each unit moves by signs·span, [rows, units]. Undefined if the interpolation fails.
  Tensor changes(Evaluator& evaluate, const Tensor& signs, double span) const;

  Expr summand;
  const Node* input;  ///< u
  Expr slopes;
};

}  // namespace harmonium::detail
