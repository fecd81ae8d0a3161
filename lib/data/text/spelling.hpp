#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace harmonium::detail {

/// A text table as it was written, so that some cells can be changed and all else kept.
struct Spelling {
  struct Span {
    size_t begin;
    size_t end;
  };
  /// New text for cells, by their places in `cells`.
  using Changes = std::map<size_t, std::string>;

  std::string text;      ///< In UTF-8.
  bool recoded = false;  ///< The file had a byte-order mark or another encoding.
  char separator = ',';
  char decimal = '.';
  std::optional<size_t> header_end;
  std::vector<Span> rows;   ///< Without their line ends.
  std::vector<Span> cells;  ///< Row after row, with any quotes.

  std::string cell(size_t place) const {
    return text.substr(cells[place].begin, cells[place].end - cells[place].begin);
  }
  /// Of a cell that is a number; −1 if it has an exponent.
  int decimals_in(size_t place) const;
  /// As a cell of this table. With −1 decimals, a number has as many as it needs.
  std::string spell(double number, int decimals = -1) const;
  std::string spell(const std::string& word) const;

  std::string rewritten(const Changes& changes) const;
  /// The place in `rows` of the one that holds a cell.
  size_t row_of(size_t place) const;
  /// The rows once for each version, with more columns at their end. `cells_of` fills those, by version and
  /// row.
  std::string stacked(const std::vector<Changes>& versions, const std::vector<std::string>& columns,
                      const std::function<std::vector<std::string>(size_t, size_t)>& cells_of) const;
};

}  // namespace harmonium::detail
