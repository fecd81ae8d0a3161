#pragma once

#include "data/text/table.hpp"

// What people and programs put around a table's data.
namespace harmonium::detail {

/// Leaves out the unnamed index that pandas and R write, and empty columns at either edge.
void drop_index_and_padding(Table& table);

/// Names the columns that number the rows, unless the options drop them or give them a role.
void warn_of_identifiers(const Table& table, const ReadOptions& options);

struct Totals {
  std::string message;  ///< Empty unless the last row is the sum of the others.
  bool surely = false;  ///< Whether chance is ruled out.
};
/// `labelled` says that the last row has a word in a column of numbers.
Totals totals_in(const Table& table, bool labelled);

}  // namespace harmonium::detail
