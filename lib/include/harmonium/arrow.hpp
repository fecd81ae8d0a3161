#pragma once

#include <filesystem>

#include "harmonium/data.hpp"

struct ArrowArrayStream;

// Tables in memory, with their columns' names and types.
namespace harmonium {

/// Reads all the batches of a stream of Arrow's C interface, and releases it. A null is a hole, a date is its
/// seconds since 1970, and a dictionary is a category, whose order is kept if it has one. The columns that
/// `blank` names, as --drop-columns would, keep their names and places but none of their values.
Dataset from_arrow(ArrowArrayStream& stream, const std::vector<std::string>& blank = {});

/// Writes a table with its names, words and types, as a .safetensors file that `load_data` reads.
void save_table(const std::filesystem::path& file, const Dataset& table);

}  // namespace harmonium
