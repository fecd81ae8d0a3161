#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "util/text.hpp"

// The lexical level of a text table.
namespace harmonium::detail {

using Cells = std::vector<std::string_view>;

/// Makes every line end "\n", and typographic spaces and minus signs plain. Returns, for each place in
/// the result that follows a change, how many bytes have gone up to there.
std::vector<std::pair<size_t, size_t>> simplify(std::string& text);

/// Splits text into rows of trimmed, unquoted cells. Skips rows that are empty or comments.
class RowScanner {
 public:
  /// A space as `separator` stands for any run of spaces and tabs.
  RowScanner(std::string_view text, char separator, int64_t first_line, int reader)
      : rest_(text), separator_(separator), next_line_(first_line), reader_(reader) {}

  /// With `keep_empty`, a line of separators alone is a row too.
  bool next(Cells& cells, bool keep_empty = false);
  /// Leaves out the line that holds this place of the text, and all after it.
  void end_before(const char* place) {
    rest_ = rest_.substr(0, rest_.rfind('\n', place - rest_.data() - 1) + 1);
  }
  /// The line on which the last row began, from 1.
  int64_t line() const { return line_; }
  /// Whether the last row began with `""`, which is a missing value even where it stands alone.
  bool began_with_hole() const { return began_with_hole_; }
  /// The last comment that was skipped, without its mark.
  std::string_view comment() const { return comment_; }

 private:
  /// Whether a line that looks like a comment is a row whose first cell begins with #.
  bool is_marked_row() const;
  std::string_view next_cell();
  void skip_blanks();

  std::string_view rest_;
  char separator_;
  int64_t line_ = 0;
  int64_t next_line_;
  int reader_;
  bool began_with_hole_ = false;
  std::string_view comment_;
};

/// A number, a truth value as 0 or 1, or a missing value as NaN; nothing for text. With `grouped`, the mark
/// that is not `decimal` may separate thousands.
std::optional<double> cell_value(std::string_view cell, char decimal, bool grouped);

/// Of "yes" or "no", in any case.
std::optional<bool> answer_of(std::string_view cell);
/// Whether it is digits that begin with 0, as a postcode may.
bool has_leading_zero(std::string_view cell);
/// Whether it is a number with either decimal mark.
bool looks_numeric(std::string_view cell);
/// Whether it could be a whole number with `mark` between thousands, as 1,234 could.
bool could_be_thousands(std::string_view cell, char mark);

}  // namespace harmonium::detail
