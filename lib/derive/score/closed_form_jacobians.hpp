#pragma once

#include "ir/calculus.hpp"
#include "ir/op.hpp"

namespace harmonium::detail {

/// The Jacobians that have a closed form: diagonal, or a linear map between two diagonals.
class ClosedFormJacobians {
 public:
  /// ∇xⱼ = Σ factorⱼ·∇core[picks[j]] over a value's routes. A core is the input, or mixes columns.
  struct Route {
    Expr factor;
    const Node* core;
    Index picks{};  ///< Empty for all columns in order; −1 for none.
  };
  /// ∂coreⱼ/∂vᵢ = Σ leftᵢ·matrixᵢⱼ over a core's parts, where the matrix is constant.
  struct Part {
    Expr left;
    Expr matrix;
    std::vector<const Node*> cores;  ///< That it passes through.
  };

  /// `kept` is 1 for the columns of the input that count, and 0 for the rest.
  ClosedFormJacobians(Program& target, const Expr& by, const Expr& kept)
      : program(target), input(by), kept_(kept) {}

  bool varies(const Expr& x) const { return x.node != nullptr && (x.node->slopes & input.node->inputs) != 0; }
  std::vector<Route> of(const Expr& x);
  Expr picked(const Expr& x, const Index& picks) { return picks.empty() ? x : program.gather(x, picks); }

  /// ∇aⱼ·∇bⱼ for each column j, if that has a closed form.
  std::optional<Expr> gram(const Expr& a, const Expr& b, const Frozen& frozen);
  /// The whole Jacobian of a core, of the input's width in height, if it has parts.
  std::optional<Expr> jacobian(const Node* core, const Frozen& frozen);

  Program& program;
  Expr input;

 private:
  using Parts = std::optional<std::vector<Part>>;

  std::vector<Route> find(const Node& node);
  Parts parts_of(const Node* core, const Frozen& frozen);
  Parts find_parts(const Node& core);
  std::optional<Expr> gram(const Route& a, const Route& b, const Frozen& frozen);
  std::optional<Expr> through_squared_map(const Node& a, const Node& b);
  Expr scale_rows(const Expr& matrix, const Expr& factors);

  Expr kept_;
  std::map<const Node*, std::vector<Route>> routes_;
  std::map<const Node*, Parts> parts_;
};

}  // namespace harmonium::detail
