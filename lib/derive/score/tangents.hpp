#pragma once

#include "derive/score/closed_form_jacobians.hpp"

namespace harmonium::detail {

/// Derivatives carried forward from one node, in as many directions as its own tangent has in height.
class Tangents {
 public:
  Tangents(ClosedFormJacobians& routes, const Node* start, const Expr& tangent, Frozen frozen = {});

  Expr of(const Expr& x);
  /// Whether `of` would have nothing to add to the program but elementwise work.
  bool knows(const Expr& x) const;

 private:
  Expr find(const Node& node);

  ClosedFormJacobians& routes_;
  Frozen frozen_;
  bool whole_jacobian_;
  std::map<const Node*, Expr> known_;
};

}  // namespace harmonium::detail
