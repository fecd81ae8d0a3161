#pragma once

#include "derive/posterior/posterior.hpp"
#include "derive/score/jacobian.hpp"
#include "derive/term_groups.hpp"

// The Laplacian is linear in the terms of F, so each term takes the route that is cheapest for it.
namespace harmonium::detail {

/// A share of the theorem's variance and curvature.
struct SecondOrder {
  Expr variance;
  Expr curvature;
  std::vector<PooledSquares> pooled;
  Jacobians::Strategy strategy = Jacobians::Strategy::passes;
};

/// `adjoints` are those of the expected energy, and `columns` is as for `Jacobians`.
struct SecondOrderPlanner {
  SecondOrder cheapest(const TermGroup& group) const;

  Program& program;
  Expr v;
  const Index& columns;
  const Posterior& posterior;
  const Adjoints& adjoints;
  std::function<double(const std::vector<Expr>&)> work;

 private:
  SecondOrder planned(const Adjoints& own, bool hidden, Jacobians::Strategy strategy) const;
  /// Whether a strategy other than passes may do better.
  bool may_gain(const SecondOrder& plain) const;
};

}  // namespace harmonium::detail
