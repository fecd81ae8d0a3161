#pragma once

#include "ir/op.hpp"
#include "ir/ops/call.hpp"

namespace harmonium::detail {

/// A function of whole rows that LibTorch runs and autograd differentiates.
struct BoxShape {
  /// Takes the operands in their own shapes.
  std::function<Tensor(const std::vector<Tensor>& operands, int64_t rows)> run{};
  /// Of each operand. Where it holds rows, the first size is −1.
  std::vector<Index> shapes{};
  std::optional<Call> call{};  ///< If it is one operation, with the number of its result.
  size_t output = 0;
  bool flat = false;
  std::optional<Links> links{};
  int64_t inner_numbers = 0;  ///< For each row, in values that lie inside it.

  bool holds_rows(size_t k) const { return !shapes[k].empty() && shapes[k].front() == -1; }
  /// [rows, width] from operands of [rows or 1, width].
  Tensor operator()(const std::vector<Tensor>& operands, int64_t rows) const;
};

/// Null unless the node is a box, or one of its derivatives.
const BoxShape* box_of(const Node& node);

/// The node of a recorded value as the next operand of `box`. Throws an Obstacle if its rows are not on its
/// first axis.
const Node* add_operand(Lowering& lowering, size_t id, BoxShape& box);

/// The box's result, which has the shape of this recorded value.
Placed black_box(Lowering& lowering, const BoxShape& box, const std::vector<const Node*>& operands,
                 const Record::Value& result);

/// A value that no rule gave, as one box that replays the operations back to values that have nodes. So a
/// detour through complex numbers, another type or another layout costs only itself. Empty unless the value
/// is real and holds one row after another.
std::optional<Placed> lower_detour(Lowering& lowering, size_t id);

}  // namespace harmonium::detail
