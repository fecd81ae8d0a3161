#include "data/tables/spelling.hpp"

#include <fmt/format.h>

#include <algorithm>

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

std::string Spelling::spell(double number) const {
  auto digits = fmt::format("{:.10g}", number);
  std::ranges::replace(digits, '.', decimal);
  return digits.find(separator) == std::string::npos ? digits : '"' + digits + '"';
}

std::string Spelling::spell(const std::string& word) const { return csv_text(word, separator); }

std::string Spelling::rewritten(const Changes& changes) const {
  auto out = opening(*this);
  auto next = changes.begin();
  copy_changed(*this, {0, text.size()}, changes, next, out);
  return out;
}

std::string Spelling::stacked(const std::vector<Changes>& versions, const std::string& column) const {
  auto out = opening(*this) + text.substr(0, rows.front().begin);
  if (header_end) out.insert(opening(*this).size() + *header_end, separator + column);
  const auto* line_end = text.find("\r\n") == std::string::npos ? "\n" : "\r\n";
  for (size_t number = 1; const auto& changes : versions) {
    auto next = changes.begin();
    for (const auto row : rows) {
      copy_changed(*this, row, changes, next, out);
      out += fmt::format("{}{}{}", separator, number, line_end);
    }
    ++number;
  }
  return out;
}

}  // namespace harmonium::detail
