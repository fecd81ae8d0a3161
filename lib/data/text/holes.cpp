#include "data/text/holes.hpp"

#include <set>

#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

/// What a column's cells have been.
struct CellCounts {
  int64_t numbers = 0;
  int64_t words = 0;
  int64_t like_na = 0;  // Words of a few capitals, without quotes.
  bool has_leading_zeros = false;
  std::set<std::string_view> truths;  // TRUE, false and so on.
  int64_t plain_numbers = 0;
  int64_t line_of_na = 0;
  int64_t line_of_dot = 0;
};

bool is_like_na(std::string_view cell) {
  return cell.size() >= 2 && cell.size() <= 5 && !answer_of(cell) && cell != "MALE" &&
         std::ranges::all_of(cell, [](char letter) { return letter >= 'A' && letter <= 'Z'; });
}

bool is_dropped(size_t column, const std::vector<std::string>& names, const ReadOptions& options) {
  return std::ranges::any_of(options.drop_columns, [&](const std::string& name) {
    return name == std::to_string(column) || (!names.empty() && name == names[column]);
  });
}

}  // namespace

HoleMarks::HoleMarks(const Dialect& dialect, RowScanner rows, const std::vector<std::string>& names,
                     const ReadOptions& options)
    : text_(dialect.text),
      reader_(options.reader),
      given_(split_list(options.missing)),
      words_(dialect.words) {
  if (!options.text && given_.empty() && std::ranges::count(words_, true) == 0) return;
  std::vector<CellCounts> columns(dialect.width);
  for (Cells cells; rows.next(cells);) {
    for (size_t i = 0; i < std::min(cells.size(), columns.size()); ++i) {
      const auto cell = cells[i];
      auto& seen = columns[i];
      if (cell == "NA" && seen.line_of_na == 0 && !is_quoted(cell)) seen.line_of_na = rows.line();
      if (cell == "." && seen.line_of_dot == 0 && !is_quoted(cell)) seen.line_of_dot = rows.line();
      if (is_marked(cell)) continue;
      const bool number = looks_numeric(cell);
      ++(number ? seen.numbers : seen.words);
      seen.like_na += !number && is_like_na(cell) && !is_quoted(cell) ? 1 : 0;
      seen.has_leading_zeros = seen.has_leading_zeros || has_leading_zero(cell);
      if (number && among(cell.substr(0, 1), {"T", "t", "F", "f"})) {
        seen.truths.insert(cell);
      } else {
        seen.plain_numbers += number ? 1 : 0;
      }
    }
  }
  const auto with_na =
      std::ranges::count_if(columns, [](const CellCounts& seen) { return seen.line_of_na > 0; });
  for (size_t i = 0; i < columns.size(); ++i) {
    const auto& seen = columns[i];
    if (!given_.empty()) words_[i] = seen.words > seen.numbers;
    // Where text is kept, one word makes a column text: its other categories may look like numbers.
    const bool spelled = seen.has_leading_zeros ||
                         (!seen.truths.empty() && seen.truths.size() <= 2 && seen.plain_numbers == 0);
    if (options.text) words_[i] = words_[i] || seen.words > 0 || (reader_ > 2 && spelled);
    if (reader_ < 3 || !given_.empty() || is_dropped(i, names, options)) continue;
    const auto refuse = [&](int64_t line, const char* mark) {
      fail(
          "line {0}, cell {1} holds {2}, which may be a hole or a value; give --missing {2} if it is a hole, "
          "or --missing none if only empty cells are",
          line, i + 1, mark);
    };
    if (seen.line_of_dot > 0) refuse(seen.line_of_dot, ".");
    if (seen.line_of_na > 0 && with_na == 1 && 2 * seen.like_na > seen.words + seen.numbers)
      refuse(seen.line_of_na, "NA");
  }
}

bool HoleMarks::is_quoted(std::string_view cell) const {
  const size_t begin = cell.data() - text_.data();
  return begin > 0 && text_[begin - 1] == '"';
}

bool HoleMarks::is_marked(std::string_view cell) const {
  if (given_.empty()) return is_missing(cell);
  return cell.empty() || (std::ranges::count(given_, cell) > 0 && given_ != std::vector<std::string>{"none"});
}

bool HoleMarks::is_hole(std::string_view cell, size_t column) const {
  if (!is_marked(cell)) return false;
  if (!words_[column] || !given_.empty() || cell.empty()) return true;
  // Among words, "None" is one more, and so is a mark in quotes. Among numbers they are holes.
  return (cell != "None" || reader_ <= 1) && (!is_quoted(cell) || reader_ <= 2);
}

}  // namespace harmonium::detail
