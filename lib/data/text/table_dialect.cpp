#include "data/text/table_dialect.hpp"

#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

/// The first rows that hold a number, or with `any` just the first.
std::vector<Cells> sample_rows(const Dialect& dialect, bool any) {
  constexpr size_t enough = 100;
  std::vector<Cells> sample;
  auto rows = dialect.rows();
  Cells cells;
  for (size_t seen = 0; seen < 10 * enough && sample.size() < enough && rows.next(cells); ++seen) {
    if (any || std::ranges::any_of(cells, looks_numeric)) sample.push_back(cells);
  }
  return sample;
}

/// Fills in the width and the kinds of column, and returns how well the separator explains the text.
double measure_fit(Dialect& dialect, bool keeps_text) {
  auto sample = sample_rows(dialect, false);
  if (sample.empty()) {
    const auto lines = sample_rows(dialect, true);
    const auto is_answer = [](std::string_view cell) { return answer_of(cell).has_value(); };
    dialect.all_text = keeps_text || (!lines.empty() && std::ranges::any_of(lines.back(), is_answer));
    if (dialect.all_text) sample = lines;
  }
  std::map<size_t, size_t> counts;
  size_t most = 0;
  for (const auto& cells : sample) {
    if (++counts[cells.size()] >= most) dialect.width = cells.size();
    most = counts[dialect.width];
  }
  dialect.words.assign(dialect.width, false);
  double numeric_columns = 0;
  for (size_t column = 0; column < dialect.width; ++column) {
    size_t numbers = 0;
    size_t words = 0;
    for (const auto& cells : sample) {
      if (cells.size() == dialect.width && !is_missing(cells[column]))
        ++(looks_numeric(cells[column]) ? numbers : words);
    }
    dialect.words[column] = words > numbers;
    numeric_columns += numbers > 0 && !dialect.words[column] ? 1 : 0;
  }
  if (dialect.all_text && !sample.empty()) {
    dialect.words.assign(dialect.width, true);
    // Categories hold spaces more often than spaces divide them.
    const bool divides = dialect.width > 1 && most == sample.size();
    return divides ? static_cast<double>(most * (dialect.separator == ' ' ? 1 : dialect.width))
                   : 0.1 * static_cast<double>(dialect.width > 1 ? most : 0);
  }
  // "1,5;2,5" has two numbers under either separator, but only ';' leaves nothing over.
  const auto word_columns = static_cast<double>(std::ranges::count(dialect.words, true));
  return sample.empty() ? -1 : static_cast<double>(most) * (numeric_columns + 0.5 / (1 + word_columns));
}

char parse_separator(const std::string& name) {
  if (name == "tab" || name == "\\t") return '\t';
  if (name == "space") return ' ';
  if (name.size() != 1 || name == "\"" || name == "\n")
    fail("the separator '{}' is not one character, 'tab' or 'space'", name);
  return name.front();
}

}  // namespace

Dialect find_dialect(std::string_view text, const ReadOptions& options) {
  Dialect best{.text = text, .words = {}, .reader = options.reader};
  const auto skip_line = [&] {
    best.text.remove_prefix(std::min(best.text.size() - 1, best.text.find('\n')) + 1);
    ++best.first_line;
  };
  while (best.first_line <= options.skip_lines && !best.text.empty()) skip_line();
  std::string candidates = "\t;|, ";
  if (best.text.size() > 5 && best.text.starts_with("sep=") && best.text[5] == '\n') {  // Excel's hint
    candidates = best.text.substr(4, 1);
    skip_line();
  }
  if (options.decimal == ",") std::erase(candidates, ',');
  if (!options.separator.empty()) candidates = {parse_separator(options.separator)};
  if (candidates.empty()) candidates = ",";

  double best_fit = -1;
  for (const char separator : candidates) {
    auto dialect = best;
    dialect.all_text = false;
    dialect.separator = separator;
    const auto fit = measure_fit(dialect, options.text);
    if (fit <= best_fit) continue;
    best_fit = fit;
    best = dialect;
  }
  if (best_fit < 0) {
    fail(
        "found no numbers; give a table of plain numbers, and --separator if commas, semicolons, tabs, bars "
        "or spaces do not divide it");
  }
  return best;
}

char find_decimal_mark(const Dialect& dialect, RowScanner rows, const ReadOptions& options) {
  if (!options.decimal.empty()) {
    if (options.decimal != "." && options.decimal != ",")
      fail("the decimal mark '{}' is neither '.' nor ','", options.decimal);
    return options.decimal.front();
  }
  struct Use {
    char mark;
    std::string example{};
    bool surely_decimal = false;
  };
  std::array<Use, 2> uses{{{'.'}, {','}}};
  for (Cells cells; rows.next(cells);) {
    for (size_t column = 0; column < std::min(cells.size(), dialect.width); ++column) {
      for (auto& use : uses) {
        const auto cell = cells[column];
        if (use.surely_decimal || dialect.words[column] || cell.find(use.mark) == std::string_view::npos ||
            !looks_numeric(cell))
          continue;
        if (use.example.empty()) use.example = fmt::format("'{}' on line {}", cell, rows.line());
        use.surely_decimal = !could_be_thousands(cell, use.mark);
      }
    }
  }
  const auto& [point, comma] = uses;
  if (!point.example.empty() && !comma.example.empty()) {
    fail(
        "the numbers hold both points ({}) and commas ({}); name the decimal mark with --decimal . or "
        "--decimal ,",
        point.example, comma.example);
  }
  if (!comma.example.empty() && dialect.width == 1 && options.separator.empty()) {
    fail("{} may be one number or two; give --decimal , or --separator ,", comma.example);
  }
  const auto& used = comma.example.empty() ? point : comma;
  // Points stand between thousands only where commas are decimal marks, and there tables use semicolons.
  if (!used.example.empty() && !used.surely_decimal && (used.mark == ',' || dialect.separator == ';')) {
    fail(
        "{} may hold a decimal mark or a thousands separator; name the decimal mark with --decimal . or "
        "--decimal ,",
        used.example);
  }
  return used.mark;
}

}  // namespace harmonium::detail
