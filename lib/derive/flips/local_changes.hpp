#pragma once

#include "derive/score/jacobian.hpp"
#include "derive/sparse_entries.hpp"

namespace harmonium::detail {

/// The changes in values whose columns each read only a few units, when one unit moves by δ. Such a value
/// costs one number for each pair of a column and a unit that it reads, however many units there are.
class LocalChanges {
 public:
  /// As for `RankOneMoves`.
  LocalChanges(Program& program, const Expr& v, int64_t offset, const Expr& delta, int64_t states)
      : program_(program),
        v_(v),
        offset_(offset),
        delta_(delta),
        states_(states),
        reach_(v, states, false),
        jacobians_(program, v) {}

  /// The sources are the moves. There are no parts if no move changes the node, and there is no
  /// list if the node follows one that is not local.
  const std::optional<SparseParts>& of(const Node* node);
  /// Whether it has such a list, and that is much shorter than all the pairs.
  bool is_local(const Node* node);

 private:
  std::optional<SparseParts> find(const Node& node);
  std::optional<SparseParts> of_affine(const Node& node);
  SparseParts of_product(const Node& node);
  SparseParts of_function(const Node& node);

  Program& program_;
  Expr v_;
  int64_t offset_;
  Expr delta_;
  int64_t states_;
  Reach reach_;
  Jacobians jacobians_;
  std::map<const Node*, std::optional<SparseParts>> known_;
};

}  // namespace harmonium::detail
