#include "data/tables/table.hpp"

#include "data/tables/table_dialect.hpp"
#include "files/text_encoding.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

std::string quote(std::string_view cell) { return fmt::format("{:?}", cell.substr(0, 40)); }

int64_t filled(const Cells& cells) { return std::ssize(cells) - std::ranges::count(cells, ""); }

/// Whether the cells are 0, 1, 2, ..., as pandas names columns, perhaps after an index column's empty name.
bool counts_up(const Cells& cells) {
  const size_t first = cells.front().empty() ? 1 : 0;
  for (size_t i = first; i < cells.size(); ++i) {
    if (cells[i] != std::to_string(i - first)) return false;
  }
  return true;
}

class Parser {
 public:
  Parser(std::string_view text, const ReadOptions& options)
      : options_(options), dialect_(find_dialect(text, options)), body_(dialect_.rows()) {
    if (!options.header.empty() && options.header != "yes" && options.header != "no")
      fail("--header takes yes or no, not '{}'", options.header);
  }

  Table run() {
    read_heading();
    require_comma_is_separator();
    auto table = read_body(find_decimal_mark(dialect_, body_, options_));
    drop_index_and_padding(table);
    return table;
  }

 private:
  /// Moves `body_` past any title lines and the header.
  void read_heading() {
    std::vector<std::pair<int64_t, Cells>> above;
    Cells cells;
    for (auto rows = body_; rows.next(cells); body_ = rows) {
      const bool has_header = !above.empty() && can_be_header(above.back().second);
      if (is_data(cells, rows, has_header)) break;
      above.emplace_back(rows.line(), cells);
    }
    // A header may be followed by a row of units; the first full row names the columns.
    const auto header = std::ranges::max_element(
        above, {}, [&](const auto& row) { return can_be_header(row.second) ? filled(row.second) : -1; });
    for (auto row = above.begin(); row != above.end(); ++row) {
      if (row == header && can_be_header(row->second)) {
        names_.assign(row->second.begin(), row->second.end());
        if (names_.size() < dialect_.width) names_.insert(names_.begin(), "");
        names_.resize(dialect_.width);
      } else {
        warn(fmt::format("line {}, which begins {}, is taken for a title and left out", row->first,
                         quote(row->second.front())));
        lone_title_ = row->second.size() == 1;
      }
    }
  }

  /// R writes no name for its column of row names.
  bool can_be_header(const Cells& cells) const {
    if (cells.size() + 1 == dialect_.width) return cells.size() > 1 && filled(cells) == std::ssize(cells);
    const bool fits =
        cells.size() == dialect_.width || (cells.size() == dialect_.width + 1 && cells.back().empty());
    return fits &&
           (filled(cells) > 1 || dialect_.width == 1 || (dialect_.width == 2 && cells.front().empty()));
  }

  bool is_data(const Cells& cells, RowScanner after, bool has_header) const {
    if (options_.header == "no") return true;
    size_t numbers = 0;
    std::optional<std::string_view> word;
    for (size_t i = 0; i < cells.size(); ++i) {
      if (looks_numeric(cells[i])) {
        ++numbers;
      } else if (!is_missing(cells[i]) && (cells.size() != dialect_.width || !dialect_.words[i])) {
        word = cells[i];
      }
    }
    if (!has_header && options_.header == "yes" && can_be_header(cells)) return false;
    if (numbers == 0) return !word && std::ranges::all_of(cells, is_missing);
    if (!word) return has_header || !is_numbered_header(cells, after);
    if (has_header) return true;  // A damaged row, which the body names.
    if (cells.size() != dialect_.width || (filled(cells) < std::ssize(cells) && word == cells.front()))
      return looks_numeric(cells.front());
    fail(
        "line {} mixes numbers with the text {}; give --header yes if it names the columns, or mend the cell",
        after.line(), quote(*word));
  }

  bool is_numbered_header(const Cells& cells, RowScanner after) const {
    if (cells.size() != dialect_.width || !counts_up(cells)) return false;
    const auto line = after.line();
    bool fractions = true;
    bool bits = true;
    int64_t seen = 0;
    for (Cells next; seen < 100 && after.next(next); ++seen) {
      for (const auto cell : next) {
        fractions = fractions && cell.find_first_of(".,") != std::string_view::npos;
        bits = bits && (cell == "0" || cell == "1");
      }
    }
    if (cells.front().empty()) return true;
    if (seen > 0 && (fractions || (bits && cells.size() > 2))) {
      warn(fmt::format("line {} counts up from 0, and is taken for a header; give --header no if it is data",
                       line));
      return true;
    }
    if (cells.size() < 3) return false;
    fail("line {} counts up from 0, and may be a header or data; say which with --header yes or --header no",
         line);
  }

  /// One column with decimal commas looks like two columns of whole numbers.
  void require_comma_is_separator() const {
    if (dialect_.separator != ',' || dialect_.width != 2 || !names_.empty() || !options_.separator.empty() ||
        !options_.decimal.empty())
      return;
    bool suspicious = lone_title_;
    bool bits = true;
    Cells cells;
    for (auto rows = body_; rows.next(cells);) {
      if (!parse<int64_t>(cells.front()) || (cells.size() > 1 && !parse<uint64_t>(cells[1]))) return;
      suspicious = suspicious || cells.size() == 1 || cells[0] == "-0" ||
                   (cells[1].size() > 1 && cells[1].starts_with('0'));
      bits = bits && (cells.back() == "0" || cells.back() == "1");
    }
    if (suspicious)
      fail("the commas may separate two columns or mark decimals in one; give --separator , or --decimal ,");
    if (!bits)
      warn(
          "the table is read as two columns of whole numbers; give --decimal , if it is one column of "
          "decimals");
  }

  Table read_body(char decimal) {
    const auto width = dialect_.width;
    int64_t count = 0;
    Cells cells;
    for (auto rows = body_; rows.next(cells); ++count) {
      while (cells.size() > width && cells.back().empty()) cells.pop_back();
      if (cells.size() != width) {
        fail("line {} has {} cells where others have {}; mend it, or give --separator or --skip-lines",
             rows.line(), cells.size(), width);
      }
    }
    if (count == 0) fail("the table has no rows of numbers");
    require_memory(8 * static_cast<double>(count) * static_cast<double>(width), "the table",
                   "use part of it, or save it as .npy");

    Table table{torch::empty({count, static_cast<int64_t>(width)}, torch::kDouble), names_,
                std::vector<std::vector<std::string>>(width)};
    std::map<size_t, std::map<std::string_view, std::vector<double*>>> places_of_words;
    auto* place = table.values.data_ptr<double>();
    for (auto rows = body_; rows.next(cells);) {
      for (size_t column = 0; column < width; ++column, ++place) {
        if (dialect_.words[column] && !is_missing(cells[column])) {
          places_of_words[column][cells[column]].push_back(place);
          continue;
        }
        const auto value = cell_value(cells[column], decimal, !options_.decimal.empty());
        if (!value) {
          fail("line {}, cell {} holds {}, which is not a number; mend the cell, or remove the line",
               rows.line(), column + 1, quote(cells[column]));
        }
        *place = *value;
      }
    }
    for (const auto& [column, words] : places_of_words) {
      for (const auto& [word, places] : words) {
        for (auto* target : places) *target = static_cast<double>(table.words[column].size());
        table.words[column].emplace_back(word);
      }
    }
    return table;
  }

  /// Whether the options drop the first column that is left, or take it for labels or weights.
  bool is_claimed(const Table& table, int64_t first) const {
    auto claimed = options_.drop_columns;
    claimed.insert(claimed.end(), {options_.labels, options_.weights});
    return std::ranges::any_of(claimed, [&](const std::string& column) {
      return column == "0" || (!table.names.empty() && column == table.names[first]);
    });
  }

  /// Leaves out the unnamed index that pandas and R write, and empty columns at either edge.
  void drop_index_and_padding(Table& table) const {
    const auto unnamed = [&](int64_t column) { return table.names.empty() || table.names[column].empty(); };
    const auto is_padding = [&](int64_t column) {
      return unnamed(column) && table.values.select(1, column).isnan().all().item<bool>();
    };
    int64_t first = 0;
    int64_t end = table.values.size(1);
    while (first + 1 < end && is_padding(first)) ++first;
    while (first + 1 < end && is_padding(end - 1)) --end;
    if (table.names.empty() && end - first < table.values.size(1))
      warn("empty columns at the edge of the table are left out");
    const auto leading = table.values.select(1, first);
    const auto rows = leading.size(0);
    if (first + 1 < end && !table.names.empty() && (unnamed(first) || table.names[first] == "Unnamed: 0")) {
      const bool distinct = std::get<0>(leading.sort()).diff().ne(0).all().item<bool>();
      if (!distinct || !leading.equal(leading.round())) {
        fail(
            "the first column has no name, like an index, but does not look like one; name it in the header, "
            "or remove it");
      }
      warn("the first column has no name, and is taken for an index and left out");
      ++first;
    } else if (first + 1 < end && rows > 3 && table.words[first].empty() && !is_claimed(table, first) &&
               (leading - leading[0]).equal(torch::arange(rows, torch::kDouble))) {
      warn("the first column counts the rows; if it is an index, leave it out with --drop-columns 0");
    }
    table.values = table.values.slice(1, first, end).contiguous();
    table.words = {table.words.begin() + first, table.words.begin() + end};
    if (!table.names.empty()) table.names = {table.names.begin() + first, table.names.begin() + end};
  }

  const ReadOptions& options_;
  Dialect dialect_;
  RowScanner body_;
  std::vector<std::string> names_;
  bool lone_title_ = false;
};

}  // namespace

Table parse_table(std::string_view bytes, const ReadOptions& options) {
  auto text = decode_text(bytes);
  if (text.find('\0') != std::string::npos) {
    fail(
        "this is not a text table, nor a whole .npy, .npz, .mat, .safetensors, IDX, CIFAR-10 or PNG file; "
        "save it as one of those");
  }
  simplify(text);
  return Parser(text, options).run();
}

}  // namespace harmonium::detail
