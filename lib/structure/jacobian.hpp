#pragma once

#include "structure/program.hpp"

namespace harmonium::detail {

/// Jacobians by one input, as sums of products of diagonal factors and constant matrices. Through one
/// projection they are never multiplied out; through more, only for a few rows at a time.
class Jacobians {
 public:
  /// Unless `columns` is empty, the derivatives by all other columns count as zero.
  Jacobians(Program& program, const Expr& input, Index columns = {})
      : program_(program), input_(input), columns_(std::move(columns)) {}

  /// ∇aⱼ·∇bⱼ for each column j.
  Expr gram(const Expr& a, const Expr& b);
  /// The constant [input width, width] Jacobian of an affine value; zero if it is constant.
  Expr matrix(const Expr& x);
  /// Σⱼ weightⱼ ∇aⱼ ∇bⱼ′ or its transpose, for affine values and a constant weight.
  Expr outer(const Expr& weight, const Expr& a, const Expr& b);

 private:
  /// Without a matrix, ∂xⱼ/∂vᵢ = rightⱼ where i = sources[j]. With one, ∂xⱼ/∂vᵢ = leftᵢ·matrixᵢⱼ·rightⱼ.
  struct Term {
    Expr right;
    Index sources{};
    Expr left{};
    Expr matrix{};
    std::vector<Expr> earlier{};  ///< The chain of factors and matrices that multiplies this from the left.

    bool local() const { return !sources.empty(); }
  };
  using Terms = std::vector<Term>;

  Terms of(const Expr& x);
  Terms compute(const Node& node);
  Term gathered(const Term& term, const Index& index);
  Term projected(const Term& term, const Node& node);
  void append(Terms& terms, const Term& term);
  Expr gram(const Term& a, const Term& b);
  std::vector<Expr> chain(const Term& term);
  Expr scale_rows(const Expr& matrix, const Expr& factors);

  Program& program_;
  Expr input_;
  Index columns_;
  std::map<const Node*, Terms> known_;
};

}  // namespace harmonium::detail
