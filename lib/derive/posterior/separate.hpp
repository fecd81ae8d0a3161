#pragma once

#include "harmonium/family.hpp"
#include "harmonium/units.hpp"
#include "ir/program.hpp"

namespace harmonium::detail {

/// A block whose conditional is wanted, and the input that holds it.
struct WantedBlock {
  Expr input;
  int64_t offset;
  Units units;
  std::shared_ptr<const Family> family;
};

/// E = rest − Σ natural·T(x), where neither part depends on the targets.
struct Separation {
  Expr rest;
  std::vector<std::vector<Expr>> natural;  ///< By target, then by statistic.
};

/// The energy must be known to lie in the targets' families. Throws an Obstacle if its form does not show it.
Separation separate(Program& program, const Expr& energy, const std::vector<WantedBlock>& targets);

/// The input, or selection from one, of which `node` is an elementwise function; null if there is none.
const Node* source_of(const Node* node, uint64_t inputs);
/// Such a function's coefficients, from degree 0 up to 4; empty if it is no such polynomial.
std::vector<Expr> expand(Program& program, const Node* node, const Node* source);

/// `x` with every function of a single two-state unit replaced by the straight line through its two values.
Expr straighten(Program& program, const Expr& x, const Expr& input, double low);

}  // namespace harmonium::detail
