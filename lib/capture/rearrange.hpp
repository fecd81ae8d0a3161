#pragma once

#include "capture/record.hpp"

// Where views, indexing and their kin put each entry. Each is found by running the operation on positions.
namespace harmonium::detail {

/// What an operation is given.
struct Rearranged {
  const Record& record;
  const Record::Operation& operation;
  size_t output;
  /// An index's contents on the CPU; undefined if they can change.
  std::function<Tensor(size_t id)> index;
};

/// For each entry of a move's result: 0 for zero, 1 for the number that it fills with, and from 2 on an entry
/// of the values in `parts`, flattened one after another.
struct Moved {
  std::vector<size_t> parts;
  Tensor sources;
};
std::optional<Moved> sources_of_move(const Rearranged& step);
/// The same for a view or a reread, from where the values lay in their storage.
std::optional<Moved> sources_of_view(const Rearranged& step);

/// The value whose entries are added to the first operand, and the flat position that each goes to.
struct Accumulated {
  size_t added;
  Tensor targets;
};
Accumulated targets_of_accumulation(const Rearranged& step);

/// first, first + 1, ... in this shape.
Tensor numbered(c10::IntArrayRef shape, int64_t first = 0, torch::ScalarType type = torch::kLong);

/// The operation's result for other tensors. A number to fill with becomes 1, unless it is 0.
std::optional<Tensor> run_with(const Record::Operation& operation,
                               const std::function<Tensor(size_t position, size_t id)>& tensor_for);

/// The argument with its tensors replaced, in order.
c10::IValue with_tensors(const c10::IValue& argument, const std::vector<Tensor>& tensors);

/// Whether the operation's argument at this position is an index or a mask, and not data.
bool is_index(const Record::Operation& operation, size_t position);

}  // namespace harmonium::detail
