#include "data/text/cells.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "util/text.hpp"

namespace harmonium::detail {
namespace {

bool all_digits(std::string_view text) {
  return !text.empty() &&
         std::ranges::all_of(text, [](char letter) { return letter >= '0' && letter <= '9'; });
}

/// A spreadsheet's "#N/A", "#DIV/0!" and "#####" are cells, and so is a column that is named "#".
bool is_comment(std::string_view text) {
  if (!text.starts_with('#') && !text.starts_with('%')) return false;
  const auto word = text.substr(0, text.find_first_of(" \t\n,;|"));
  const bool only_marks = word.find_first_not_of(text.front()) == std::string_view::npos;
  if (only_marks) return text.size() == word.size() || text[word.size()] == ' ' || text[word.size()] == '\n';
  return text.starts_with('#') && word != "#N/A" && !word.ends_with('!') && !word.ends_with('?');
}

}  // namespace

std::vector<std::pair<size_t, size_t>> simplify(std::string& text) {
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 10> replacements{
      {{"\r\r\n", "\n"},
       {"\r\n", "\n"},
       {"\r", "\n"},
       {"\x1A", ""},  // DOS's end of file
       {"\uFEFF", ""},
       {"\u200B", ""},
       {"\u00A0", " "},
       {"\u202F", " "},
       {"\u2009", " "},
       {"\u2212", "-"}}};
  std::vector<std::pair<size_t, size_t>> shifts;
  size_t kept = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const bool plain = rest.front() >= ' ' && static_cast<unsigned char>(rest.front()) < 0x80;
    const auto* found =
        plain ? replacements.end() : std::ranges::find_if(replacements, [&](const auto& pair) {
          return rest.starts_with(pair.first);
        });
    const bool replaces = found != replacements.end();
    for (const char letter : replaces ? found->second : rest.substr(0, 1)) text[kept++] = letter;
    rest.remove_prefix(replaces ? found->first.size() : 1);
    if (replaces) shifts.emplace_back(kept, text.size() - rest.size() - kept);
  }
  text.resize(kept);
  return shifts;
}

void RowScanner::skip_blanks() {
  rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(separator_ == '\t' ? " " : " \t")));
}

std::string_view RowScanner::next_cell() {
  const auto ends_cell = [&](char letter) {
    return letter == '\n' || letter == separator_ || (separator_ == ' ' && letter == '\t');
  };
  if (rest_.starts_with('"')) {
    auto close = rest_.find('"', 1);
    while (close != std::string_view::npos && rest_.substr(close).starts_with("\"\""))
      close = rest_.find('"', close + 2);
    const auto after = close == std::string_view::npos
                           ? close
                           : std::min(rest_.size(), rest_.find_first_not_of(' ', close + 1));
    // A quote that does not enclose a whole cell is an ordinary character.
    if (close != std::string_view::npos &&
        (after == rest_.size() || ends_cell(rest_[after]) || ends_cell(rest_[close + 1]))) {
      const auto cell = rest_.substr(1, close - 1);
      next_line_ += std::ranges::count(cell, '\n');
      rest_.remove_prefix(close + 1);
      return trim(cell);
    }
  }
  const auto cell = rest_.substr(0, std::ranges::find_if(rest_, ends_cell) - rest_.begin());
  rest_.remove_prefix(cell.size());
  return trim(cell);
}

bool RowScanner::is_marked_row() const {
  const auto cells = split(rest_.substr(0, rest_.find('\n')), separator_);
  if (reader_ == 1 || cells.size() < 2 || rest_.starts_with("# ") || rest_.starts_with('%') ||
      trim(cells.front()) == "#")
    return false;
  const auto numbers =
      std::ranges::count_if(cells, [](std::string_view cell) { return looks_numeric(trim(cell)); });
  return (separator_ == ' ' ? numbers : 2 * numbers) >= std::ssize(cells) - 1;
}

bool RowScanner::next(Cells& cells, bool keep_empty) {
  while (!rest_.empty()) {
    cells.clear();
    line_ = next_line_;
    skip_blanks();
    began_with_hole_ = reader_ > 1 && rest_.starts_with("\"\"");
    if (is_comment(rest_) && !is_marked_row()) {
      comment_ = rest_.substr(0, rest_.find('\n')).substr(1);
      rest_.remove_prefix(1 + comment_.size());
    }
    for (bool more = true; more;) {
      skip_blanks();
      cells.push_back(next_cell());
      skip_blanks();
      more = !rest_.empty() && rest_.front() != '\n';
      if (!rest_.empty() && (!more || separator_ != ' ')) rest_.remove_prefix(1);
    }
    ++next_line_;
    if (began_with_hole_ || (keep_empty && cells.size() > 1) ||
        !std::ranges::all_of(cells, &std::string_view::empty))
      return true;
  }
  return false;
}

std::optional<bool> answer_of(std::string_view cell) {
  const auto word = cell.size() > 3 ? "" : lower_case(std::string(cell));
  return word == "yes" || word == "no" ? std::optional(word == "yes") : std::nullopt;
}

bool has_leading_zero(std::string_view cell) {
  return cell.size() > 1 && cell.starts_with('0') && all_digits(cell);
}

bool could_be_thousands(std::string_view cell, char mark) {
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  const auto groups = split(cell, mark);
  return groups.size() > 1 && groups[0].size() <= 3 && !groups[0].starts_with('0') &&
         std::ranges::all_of(groups, all_digits) &&
         std::all_of(groups.begin() + 1, groups.end(),
                     [](std::string_view group) { return group.size() == 3; });
}

std::optional<double> cell_value(std::string_view cell, char decimal, bool grouped) {
  if (decimal == '.' || cell.find('.') == std::string_view::npos) {
    if (const auto value = parse<double>(cell)) return value;
  }
  if (is_missing(cell)) return NAN;
  if (among(cell, {"TRUE", "True", "true"})) return 1;
  if (among(cell, {"FALSE", "False", "false"})) return 0;

  const char other = decimal == '.' ? ',' : '.';
  std::string plain(cell);
  const auto point = std::min(cell.size(), cell.find(decimal));
  if (cell.find(other, point) != std::string_view::npos) return std::nullopt;
  if (grouped && could_be_thousands(cell.substr(0, point), other)) std::erase(plain, other);
  if (plain.find(other) != std::string::npos) return std::nullopt;
  std::ranges::replace(plain, decimal, '.');
  return parse<double>(plain);
}

bool looks_numeric(std::string_view cell) {
  return !is_missing(cell) && (cell_value(cell, '.', true) || cell_value(cell, ',', true));
}

}  // namespace harmonium::detail
