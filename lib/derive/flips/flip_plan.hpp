#pragma once

#include "analysis/reach.hpp"
#include "derive/flips/ridge.hpp"
#include "derive/posterior/separate.hpp"
#include "families/flip_sums.hpp"

// How each part of an energy on discrete v changes when one unit does.
namespace harmonium::detail {

/// v·field + v′·matrix·v, up to a constant.
struct Quadratic {
  Expr field;
  Expr matrix;
};

/// For units of mixed kinds. Each term of F takes its own route.
struct MovePlan {
  Quadratic quadratic;
  /// Of each natural parameter, [visible width, block width]; none for a block whose input is not affine in
  /// v.
  std::vector<std::vector<Expr>> slopes;
  Adjoints
      others;  ///< The remaining terms, with their weights. Those blocks' log-normalisers are among them.
};
MovePlan plan_moves(Program& program, const Expr& v, const Separation& separation,
                    const std::vector<WantedBlock>& hidden, const Layer& hidden_layer);

/// The changes in some terms under the moves of one block, as a function of v and of `delta`.
struct CompiledMoves {
  Expr delta;
  Expr changes;
};
CompiledMoves plan_other_moves(Program& program, const Expr& v, const MovePlan& plan, const Block& block);

/// Values that are computed again with all the units of one colour moved at once.
struct MovedPart {
  std::vector<Expr> values;
  Colouring colouring;
  /// [colours, columns or units of the values]: the visible unit that each change is due to, or the number of
  /// units for none. Undefined for a plain colouring.
  Tensor owners;
  /// The changes in F under all the flips at once, from `RankOneMoves`, if that costs less than the colours
  /// do.
  std::optional<Expr> changes{};
  bool by_gradient = false;  ///< Whether `changes` come from one gradient, and so serve for a few flips too.
  std::optional<Ridge> ridge{};  ///< A way to the same that may be quicker still.
};

struct HiddenFlips {
  /// The natural parameters' slopes along the colours of `moved`, if they are affine in v.
  std::vector<Expr> slopes;
  /// Set if there are slopes and the colouring is not plain.
  std::optional<LocalPattern> pattern;
  /// The natural parameters; none if they ignore v.
  MovedPart moved;
  /// η(0), for two-state units on both sides and one dense slope, so that η = offset + v·slope.
  std::optional<Expr> offset{};
};

struct FlipPlan {
  Quadratic quadratic;
  std::vector<MovedPart> summands;  ///< The rest of the energy without h is the sum of their columns.
  std::vector<HiddenFlips> hidden;
  /// The units of each colour, if there are few colours and no term of F holds two units of one. Those are
  /// independent given the others, so a sweep can draw them together.
  std::vector<Tensor> independent_units{};
  Expr
      delta{};  ///< The argument of the parts' `changes`, as in `RankOneMoves`. It has no columns of context.
};

/// Throws an Obstacle if each flip would need the whole energy again. That is never so `beside_tree`, where
/// this plans only the terms that hold no hidden unit.
FlipPlan plan_flips(Program& program, const Expr& v, const Units& units, int64_t modelled_width,
                    const Separation& separation, const std::vector<WantedBlock>& hidden,
                    const Layer& hidden_layer, bool beside_tree = false);

/// Throws an Obstacle unless `x` is quadratic in the units.
Quadratic plan_quadratic(Program& program, const Expr& v, const Units& units, const Expr& x);

}  // namespace harmonium::detail
