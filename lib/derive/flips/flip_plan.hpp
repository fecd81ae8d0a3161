#pragma once

#include "analysis/reach.hpp"
#include "derive/posterior/separate.hpp"
#include "families/flip_sums.hpp"

// How each part of an energy on discrete v changes when one unit does.
namespace harmonium::detail {

/// v·field + v′·matrix·v, up to a constant.
struct Quadratic {
  Expr field;
  Expr matrix;
};

/// For units of mixed kinds, where the hidden units' inputs are affine in v and the rest is quadratic.
struct MovePlan {
  Quadratic rest;
  std::vector<std::vector<Expr>> slopes;  ///< Of each natural parameter, [visible width, block width].
};
MovePlan plan_moves(Program& program, const Expr& v, const Separation& separation);

/// Values that are computed again with all the units of one colour moved at once.
struct MovedPart {
  std::vector<Expr> values;
  Colouring colouring;
  /// [colours, columns or units of the values]: the visible unit that each change is due to, or the number of
  /// units for none. Undefined for a plain colouring.
  Tensor owners;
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
};

/// Throws an Obstacle if each flip would need the whole energy again.
FlipPlan plan_flips(Program& program, const Expr& v, const Units& units, const Separation& separation,
                    const Layer& hidden_layer);

/// Throws an Obstacle unless `x` is quadratic in the units.
Quadratic plan_quadratic(Program& program, const Expr& v, const Units& units, const Expr& x);

}  // namespace harmonium::detail
