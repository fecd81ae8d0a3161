#pragma once

#include "structure/dependence.hpp"
#include "structure/record.hpp"

// Where views, indexing and their kin put each entry. Each is found by running the operation on positions.
namespace harmonium::detail {

/// What an operation is given.
struct Rearranged {
  const Record& record;
  const Record::Operation& operation;
  size_t output;
  std::function<Dependence(size_t id)> read;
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

/// The value whose entries are added to the first operand, and the flat position that each goes to.
struct Accumulated {
  size_t added;
  Tensor targets;
};
Accumulated targets_of_accumulation(const Rearranged& step);

/// These are empty where the entries cannot be followed.
std::optional<Dependence> through_view(const Rearranged& step);
std::optional<Dependence> through_move(const Rearranged& step);
std::optional<Dependence> through_accumulation(const Rearranged& step);

/// For a move by an index that can change: each entry is any of those that the index could pick, in `picked`,
/// as `choosers` decide.
struct Lookup {
  Dependence picked;
  Dependence choosers;
};
std::optional<Lookup> through_lookup(const Rearranged& step);

/// The argument with its tensors replaced, in order.
c10::IValue with_tensors(const c10::IValue& argument, const std::vector<Tensor>& tensors);

/// Whether the operation's argument at this position is an index or a mask, and not data.
bool is_index(const Record::Operation& operation, size_t position);

}  // namespace harmonium::detail
