#pragma once

#include "derive/score/closed_form_jacobians.hpp"
#include "derive/sparse_entries.hpp"

namespace harmonium::detail {

/// Whether the node adds up groups of columns, and there are several groups.
inline bool is_sum_of_groups(const Node& node) {
  const auto* map = node.as<Linear>();
  return map != nullptr && map->targets() != nullptr && map->picks() == nullptr && node.width > 1;
}

/// Jacobians as lists of the entries that may be other than zero. A column that sees k coordinates then costs
/// k numbers, however many colours the columns would need together. That is so for the distances between
/// particles, for bonds and angles, and for the edges of a graph.
class SparseJacobians {
 public:
  /// With `after_filters`, each column of a dense affine map u = vC counts as a coordinate of its own. A
  /// value that sees k of them then costs k² numbers, since ∇uₐ·∇u_b is a constant.
  SparseJacobians(ClosedFormJacobians& routes, bool after_filters)
      : routes_(routes),
        program_(routes.program),
        after_filters_(after_filters),
        coordinates_(routes.input.width) {}

  /// ∇aⱼ·∇bⱼ for each column j. Empty if a Jacobian would have more than `most_entries`, or passes through a
  /// node that has no sparse form.
  std::optional<Expr> gram(const Expr& a, const Expr& b, int64_t most_entries);

 private:
  /// An entry is a derivative, and its source a coordinate. The input's columns are the first coordinates.
  using Part = SparseEntries;
  using Parts = SparseParts;
  struct TooDense {};

  Parts of(const Expr& x);
  const Parts& of_core(const Node* core);
  Parts through_product(const Node& core, const Parts& operand);
  Expr orthonormal_gram(const Parts& first, const Parts& second, bool same, int64_t width);
  Expr gram_after_filters(const Part& first, const Part& second, bool same, int64_t width);
  /// The gradients of these coordinates by the input, as the columns of a constant matrix.
  Expr gradients_of(const Index& sources);
  void require_room(int64_t entries) const;

  ClosedFormJacobians& routes_;
  Program& program_;
  bool after_filters_;
  int64_t coordinates_;
  std::map<int64_t, Expr> filters_;  // Their Jacobians, by their first coordinates.
  int64_t most_entries_ = 0;
  std::map<const Node*, Parts> cores_;
};

}  // namespace harmonium::detail
