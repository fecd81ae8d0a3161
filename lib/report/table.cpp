#include "harmonium/report.hpp"

#include "evaluation/rows.hpp"
#include "util/fail.hpp"
#include "util/markup.hpp"

namespace harmonium {
namespace {

using detail::csv_text;

std::string csv_number(double value) { return std::isnan(value) ? "" : fmt::format("{}", value); }

}  // namespace

Estimate mean_with_error(const std::vector<double>& values) {
  return values.empty() ? Estimate{NAN, NAN} : detail::mean_of(torch::tensor(values, torch::kDouble));
}

std::string readable(const ResultTable::Cell& cell) {
  if (const auto* text = std::get_if<std::string>(&cell)) return *text;
  const auto [value, error] =
      std::holds_alternative<double>(cell) ? Estimate{std::get<double>(cell), 0} : std::get<Estimate>(cell);
  if (!(error > 1e-7 * std::abs(value)) || !std::isfinite(error) || !std::isfinite(value))
    return std::isnan(value) ? "" : fmt::format("{:.6g}", value);
  const int decimals = std::clamp(1 - static_cast<int>(std::floor(std::log10(error))), 0, 10);
  return fmt::format("{:.{}f} ± {:.{}f}", value, decimals, error, decimals);
}

std::string ResultTable::csv() const {
  std::vector<std::vector<std::string>> lines(rows.size() + 1);
  for (size_t column = 0; column < header.size(); ++column) {
    const bool errors = std::ranges::any_of(
        rows, [&](const auto& row) { return std::holds_alternative<Estimate>(row[column]); });
    lines[0].push_back(csv_text(header[column]));
    if (errors) lines[0].push_back(csv_text("standard error of " + header[column]));
    for (size_t row = 0; row < rows.size(); ++row) {
      const auto& cell = rows[row][column];
      const auto* estimate = std::get_if<Estimate>(&cell);
      const auto* text = std::get_if<std::string>(&cell);
      lines[row + 1].push_back(
          text != nullptr ? csv_text(*text)
                          : csv_number(estimate != nullptr ? estimate->value : std::get<double>(cell)));
      if (errors) lines[row + 1].push_back(estimate != nullptr ? csv_number(estimate->error) : "");
    }
  }
  std::string table;
  for (const auto& line : lines) table += fmt::format("{}\n", fmt::join(line, ","));
  return table;
}

std::string ResultTable::text() const {
  std::vector<std::string> lines(rows.size() + 1);
  for (size_t column = 0; column < header.size(); ++column) {
    std::vector<std::string> cells{header[column]};
    for (const auto& row : rows) cells.push_back(readable(row[column]));
    const auto width =
        column + 1 == header.size() ? 0 : std::ranges::max(cells, {}, &std::string::size).size() + 2;
    for (size_t line = 0; line < lines.size(); ++line)
      lines[line] += fmt::format("{:<{}}", cells[line], width);
  }
  return fmt::format("{}\n", fmt::join(lines, "\n"));
}

}  // namespace harmonium
