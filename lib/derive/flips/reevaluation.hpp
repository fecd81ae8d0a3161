#pragma once

#include "derive/flips/flip_plan.hpp"
#include "ir/evaluate.hpp"

namespace harmonium::detail {

/// Changes under the moves of single units, found by running a part of the program on moved rows.
struct FlipsByReevaluation {
  /// [rows, n] from a part's values, of which all but the first may have one row.
  using Measure = std::function<Tensor(const std::vector<Tensor>& values)>;

  /// The change in the measure's sum, [rows, chosen columns]. Differentiable once.
  Tensor changes(const MovedPart& part, const Measure& measure) const;

  Evaluator& evaluate;
  Expr v;
  Units units;
  Tensor columns;  ///< Lists whole units; undefined for all.
};

}  // namespace harmonium::detail
