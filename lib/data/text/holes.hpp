#pragma once

#include "data/text/table_dialect.hpp"

namespace harmonium::detail {

/// Which cells of a text table are holes, and so which columns hold words.
class HoleMarks {
 public:
  /// Looks through the rows. Refuses a mark that could as well be a value.
  HoleMarks(const Dialect& dialect, RowScanner rows, const std::vector<std::string>& names,
            const ReadOptions& options);

  bool holds_words(size_t column) const { return words_[column]; }
  /// `cell` is a view into the dialect's text.
  bool is_hole(std::string_view cell, size_t column) const;

 private:
  bool is_quoted(std::string_view cell) const;
  bool is_marked(std::string_view cell) const;

  std::string_view text_;
  int reader_;
  std::vector<std::string> given_;
  std::vector<bool> words_;
};

}  // namespace harmonium::detail
