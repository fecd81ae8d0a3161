#pragma once

#include <string>
#include <variant>
#include <vector>

#include "harmonium/evaluation.hpp"

namespace harmonium::detail {

/// Results in rows and columns. A cell is text, a number, or a number with its standard error.
struct ResultTable {
  using Cell = std::variant<std::string, double, Estimate>;

  std::vector<std::string> header;
  std::vector<std::vector<Cell>> rows{};

  /// In full precision, with a column of its own for each standard error. Text stays text in a spreadsheet.
  std::string csv() const;
  /// Aligned, for a terminal.
  std::string text() const;
};

/// A cell for reading: an estimate is rounded to two digits of its error.
std::string readable(const ResultTable::Cell& cell);

}  // namespace harmonium::detail
