#pragma once

#include <list>

#include "analysis/reach.hpp"
#include "derive/score/pooled_squares.hpp"
#include "derive/score/sparse_jacobians.hpp"
#include "derive/score/tangents.hpp"
#include "ir/calculus.hpp"

namespace harmonium::detail {

/// What is needed of Jacobians by one input, each from its cheapest form: closed (see `ClosedFormJacobians`),
/// banded (by a `Colouring`), either of those plus low rank, sparse, or dense.
class Jacobians {
 public:
  /// Unless `columns` is empty, the derivatives by all other columns count as zero.
  Jacobians(Program& program, const Expr& input, const Index& columns = {});
  Jacobians(const Jacobians&) = delete;
  Jacobians& operator=(const Jacobians&) = delete;

  /// What is tried for a gram that has no closed form, before passes through the rows. Which pays depends on
  /// what the grams share, so the caller compares them.
  enum class Strategy : uint8_t { passes, summed, sparse, sparse_after_filters };
  void prefer(Strategy strategy);

  /// ∇aⱼ·∇bⱼ for each column j.
  Expr gram(const Expr& a, const Expr& b);
  /// The Laplacian of the target whose adjoints these are.
  Expr laplacian(const Adjoints& adjoints);

  /// The grams so far that can be had without their batched tangents.
  const std::vector<PooledSquares>& pooled() const { return pooled_; }

  /// The derivatives of `x` along the colours, which are constant if it is affine; zero if it is constant.
  Expr along(const Colouring& colouring, const Expr& x);
  /// The whole Jacobian, whose height is the input's width.
  Expr matrix(const Expr& x) { return along({index_range(0, input_.width), input_.width}, x); }
  /// Σⱼ weightⱼ ∇aⱼ ∇bⱼ′ or its transpose, for affine values and a constant weight.
  Expr outer(const Expr& weight, const Expr& a, const Expr& b);

 private:
  /// Jacobians with some nodes frozen, by the colourings that have been used so far.
  struct Band {
    Frozen frozen;
    Reach reach;
    std::list<std::pair<Colouring, Tangents>> passes{};
  };
  /// A node so narrow that its gradient is cheaper than passes through it. It adds Σₚ ∂x/∂cutₚ·∇cutₚ to the
  /// Jacobian of x with all cuts frozen.
  struct Cut {
    Expr gradient;      // ∇cut, with the cut's width for its height
    Tangents from_cut;  // ∂x/∂cut, with the other cuts frozen
    Tangents whole;     // along the gradient
    Tangents frozen;    // the same, with all cuts frozen
  };
  /// What a value depends on without passing through a cut.
  struct Sources {
    bool input = false;
    Nodes cuts;
    bool is_cut = false;
  };

  const Sources& sources_of(const Node* node);
  Cut& cut_at(const Node* node);
  Tangents& pass(Band& band, const Colouring& colouring);
  Colouring colouring_for(Band& band, const std::vector<Expr>& values);
  /// The gram in this band, and the number of passes that it takes.
  std::pair<Expr, double> banded_gram(Band& band, const Expr& a, const Expr& b, bool build);
  Expr whole_gram(const Expr& a, const Expr& b);
  std::optional<Expr> sparse_gram(const Expr& a, const Expr& b);
  Expr open_gram(const Expr& a, const Expr& b);

  Program& program_;
  Expr input_;
  ClosedFormJacobians routes_;
  std::optional<SparseJacobians> sparse_;
  bool sums_first_ = false;
  Band whole_;
  Band without_cuts_;
  std::map<const Node*, Sources> sources_;
  std::map<const Node*, Cut> cuts_;
  std::vector<PooledSquares> pooled_;
};

}  // namespace harmonium::detail
