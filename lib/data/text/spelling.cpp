#include "data/text/spelling.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "data/text/column_format.hpp"
#include "util/markup.hpp"

namespace harmonium::detail {
namespace {

/// Appends a span of the text, with the changes from `next` on that lie in it.
void copy_changed(const Spelling& table, Spelling::Span span, const Spelling::Changes& changes,
                  Spelling::Changes::const_iterator& next, std::string& out) {
  for (; next != changes.end() && table.cells[next->first].end <= span.end; ++next) {
    const auto cell = table.cells[next->first];
    out.append(table.text, span.begin, cell.begin - span.begin).append(next->second);
    span.begin = cell.end;
  }
  out.append(table.text, span.begin, span.end - span.begin);
}

/// Without the mark, a spreadsheet would not take the text for UTF-8.
std::string opening(const Spelling& table) { return table.recoded ? "\uFEFF" : ""; }

}  // namespace

std::string Spelling::spell(double number, int decimals) const {
  const auto digits = ColumnFormat{.decimal = decimal, .decimals = decimals}.spell(number);
  return digits.find(separator) == std::string::npos ? digits : '"' + digits + '"';
}

int Spelling::decimals_in(size_t place) const {
  const auto digits = cell(place);
  const auto mark = std::min(digits.size(), digits.find(decimal));
  if (digits.find_first_of("eE") != std::string::npos) return -1;
  return static_cast<int>(std::count_if(digits.begin() + static_cast<int64_t>(mark), digits.end(),
                                        [](char letter) { return letter >= '0' && letter <= '9'; }));
}

std::string Spelling::spell(const std::string& word) const { return csv_text(word, separator); }

std::string Spelling::rewritten(const Changes& changes) const {
  auto out = opening(*this);
  auto next = changes.begin();
  copy_changed(*this, {0, text.size()}, changes, next, out);
  return out;
}

size_t Spelling::row_of(size_t place) const {
  return std::ranges::lower_bound(rows, cells[place].end, {}, &Span::end) - rows.begin();
}

std::string Spelling::stacked(const std::vector<Changes>& versions, const std::vector<std::string>& columns,
                              const std::function<std::vector<std::string>(size_t, size_t)>& cells_of) const {
  const auto appended = [&](const std::vector<std::string>& more) {
    return fmt::format("{}{}", separator, fmt::join(more, std::string(1, separator)));
  };
  auto out = opening(*this) + text.substr(0, rows.front().begin);
  if (header_end) out.insert(opening(*this).size() + *header_end, appended(columns));
  const auto* line_end = text.find("\r\n") == std::string::npos ? "\n" : "\r\n";
  for (size_t version = 0; version < versions.size(); ++version) {
    auto next = versions[version].begin();
    for (size_t row = 0; row < rows.size(); ++row) {
      copy_changed(*this, rows[row], versions[version], next, out);
      out += appended(cells_of(version, row)) + line_end;
    }
  }
  return out;
}

}  // namespace harmonium::detail
