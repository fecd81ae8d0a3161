#pragma once

#include "harmonium/data.hpp"

// A model remembers the rows that it was fitted to by their hashes, for as long as it is in memory.
namespace harmonium::detail {

void note_training_rows(const Model& model, const Dataset& data);

/// Whether these are those rows, in any order, or share more with them than discrete rows can by chance.
bool are_training_rows(const Model& model, const Dataset& data);

}  // namespace harmonium::detail
