#pragma once

#include "analysis/reach.hpp"

namespace harmonium::detail {

/// Finds the terms that are affine in each unit while the others are fixed, as products of different spins
/// are. Moving one unit by δ changes such a term by δ times its slope, so one gradient gives all the moves.
class MultilinearTerms {
 public:
  /// Only the units that `reach` counts are moved.
  MultilinearTerms(Program& program, const Expr& v, Reach& reach) : program_(program), v_(v), reach_(reach) {}

  /// The gradient of Σ weight·node over the terms; empty unless they all have that form.
  std::optional<Expr> gradient(Adjoints terms);

 private:
  bool moves(const Node* node);
  /// Whether each column may be more than affine in some unit. Empty unless the node is a polynomial.
  const std::vector<bool>& bent(const Node* node);
  std::vector<bool> find_bent(const Node& node);

  Program& program_;
  Expr v_;
  Reach& reach_;
  std::map<const Node*, std::vector<bool>> bent_;
};

}  // namespace harmonium::detail
