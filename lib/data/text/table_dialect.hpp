#pragma once

#include "data/text/cells.hpp"
#include "harmonium/data.hpp"

namespace harmonium::detail {

/// How a text table is written, as given in the options or else found from the text.
struct Dialect {
  std::string_view text;  ///< From the first line that counts.
  int64_t first_line = 1;
  char separator = ',';
  size_t width = 1;         ///< Cells in a row of data.
  std::vector<bool> words;  ///< For each column, whether it holds text and not numbers.
  int reader = 2;
  bool all_text = false;

  RowScanner rows() const { return {text, separator, first_line, reader}; }
};

Dialect find_dialect(std::string_view text, const ReadOptions& options);

/// The decimal mark of the rows that `rows` has left. Refuses if the numbers can be read in two ways.
char find_decimal_mark(const Dialect& dialect, RowScanner rows, const ReadOptions& options);

}  // namespace harmonium::detail
