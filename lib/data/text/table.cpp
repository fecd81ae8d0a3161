#include "data/text/table.hpp"

#include "data/text/holes.hpp"
#include "data/text/table_dialect.hpp"
#include "data/text/table_margins.hpp"
#include "files/text_encoding.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

std::string quote(std::string_view cell) { return fmt::format("{:?}", cell.substr(0, 40)); }

std::string without_doubled_quotes(std::string_view cell) {
  std::string word(cell);
  for (auto at = word.find("\"\""); at != std::string::npos; at = word.find("\"\"", at + 1))
    word.erase(at, 1);
  return word;
}

int64_t filled(const Cells& cells) { return std::ssize(cells) - std::ranges::count(cells, ""); }

/// Whether the cells are 0, 1, 2, ..., as pandas names columns, perhaps after an index column's empty name.
bool counts_up(const Cells& cells) {
  const size_t first = cells.front().empty() ? 1 : 0;
  for (size_t i = first; i < cells.size(); ++i) {
    if (cells[i] != std::to_string(i - first)) return false;
  }
  return true;
}

/// Lines of equal length such as 0110, as rows of bits; undefined for other text, and for what may be
/// numbers.
Tensor bit_strings(std::string_view text) {
  if (text.find_first_not_of("01\n") != std::string_view::npos) return {};
  auto lines = split(text, '\n');
  std::erase(lines, "");
  const auto length = lines.empty() ? 0 : lines.front().size();
  constexpr size_t too_long_for_numbers = 6;
  if (length < 2 || (length < too_long_for_numbers &&
                     std::ranges::none_of(lines, [](auto line) { return line.front() == '0'; })))
    return {};
  std::vector<uint8_t> bits;
  for (const auto line : lines) {
    if (line.size() != length && length < too_long_for_numbers) return {};
    if (line.size() != length)
      fail(
          "row {} is a string of {} bits, where the first has {}; a spreadsheet may have dropped its leading "
          "zeros",
          bits.size() / length, line.size(), length);
    for (const char letter : line) bits.push_back(letter == '1' ? 1 : 0);
  }
  return torch::tensor(bits, torch::kByte).view({std::ssize(lines), -1});
}

class Parser {
 public:
  Parser(std::string_view text, const ReadOptions& options)
      : options_(options), dialect_(find_dialect(text, options)), body_(dialect_.rows()) {
    if (!options.header.empty() && options.header != "yes" && options.header != "no")
      fail("--header takes yes or no, not '{}'", options.header);
  }

  Table run(bool spelled) {
    read_heading();
    require_comma_is_separator();
    auto table = read_body();
    if (const auto totals = totals_in(table, !stray_in_last_row_.empty()); !totals.message.empty()) {
      const bool drops = totals.surely && options_.reader > 2;
      warn(totals.message + (drops ? ", and is left out" : ", and is read as data; remove it"));
      if (drops) {
        body_.end_before(last_row_);
        table = read_body();
      }
    }
    if (!stray_in_last_row_.empty()) throw Error(stray_in_last_row_);
    if (spelled) table.places = torch::arange(table.values.numel(), torch::kDouble).view_as(table.values);
    drop_index_and_padding(table);
    if (!options_.text) warn_of_identifiers(table, options_);
    return table;
  }

  /// After `run`: where the header, the rows and the cells lie in `text`, of which the parser has a view.
  Spelling locate(std::string_view text, int64_t count) const {
    Spelling spelling;
    spelling.separator = dialect_.separator;
    spelling.decimal = decimal_;
    const auto span_of = [&](std::string_view cell) {
      const size_t begin = cell.data() - text.data(), end = begin + cell.size();
      const auto before = text.substr(0, begin).find_last_not_of(' '),
                 after = text.find_first_not_of(' ', end);
      const bool quoted = before != std::string_view::npos && after != std::string_view::npos &&
                          text[before] == '"' && text[after] == '"' &&
                          (dialect_.separator != ' ' || before + 1 == begin);
      return quoted ? Spelling::Span{before, after + 1} : Spelling::Span{begin, end};
    };
    const auto line_end = [&](std::string_view cell) {
      return std::min(text.size(), text.find('\n', span_of(cell).end));
    };
    if (!names_.empty()) spelling.header_end = line_end(last_name_);
    Cells cells;
    for (auto rows = body_; std::ssize(spelling.rows) < count && next_row(rows, cells);) {
      spelling.rows.push_back(
          {text.substr(0, span_of(cells.front()).begin).rfind('\n') + 1, line_end(cells.back())});
      for (size_t column = 0; column < dialect_.width; ++column)
        spelling.cells.push_back(span_of(cells[column]));
    }
    return spelling;
  }

 private:
  bool next_row(RowScanner& rows, Cells& cells) const {
    while (rows.next(cells, options_.empty_rows || options_.lags > 0)) {
      if (filled(cells) > 0 || cells.size() >= dialect_.width) return true;
    }
    return false;
  }

  /// A name, or a word of a category.
  std::string as_word(std::string_view cell) const {
    auto word = without_doubled_quotes(cell);
    return options_.reader > 2 ? composed(word) : word;
  }

  /// A row of words alone is data if one of them comes again in its column, as a column's name does not.
  static bool recurs(const Cells& cells, RowScanner after) {
    Cells next;
    for (int seen = 0; seen < 1000 && after.next(next); ++seen) {
      size_t same = 0, present = 0;
      for (size_t i = 0; i < std::min(cells.size(), next.size()); ++i) {
        present += is_missing(cells[i]) ? 0 : 1;
        same += !is_missing(cells[i]) && cells[i] == next[i] ? 1 : 0;
      }
      if (2 * same > present) return true;
    }
    return false;
  }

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
        last_name_ = row->second.back();
        names_.assign(row->second.begin(), row->second.end());
        if (names_.size() < dialect_.width) names_.insert(names_.begin(), "");
        names_.resize(dialect_.width);
      } else {
        warn(fmt::format("line {}, which begins {}, is taken for a title and left out", row->first,
                         quote(row->second.front())));
        lone_title_ = row->second.size() == 1;
      }
    }
    if (names_.empty() && options_.header != "no" && options_.reader > 1) read_names_in_comment();
    for (auto& name : names_) name = options_.reader > 2 ? as_word(name) : name;
  }

  /// NumPy writes its header as a comment.
  void read_names_in_comment() {
    Cells cells;
    auto rows = body_;
    rows.next(cells);
    if (!RowScanner(rows.comment(), dialect_.separator, 1, options_.reader).next(cells) ||
        cells.size() != dialect_.width || std::ranges::any_of(cells, looks_numeric))
      return;
    names_.assign(cells.begin(), cells.end());
    last_name_ = cells.back();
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
    const bool answers =
        std::ranges::all_of(cells, [](std::string_view cell) { return answer_of(cell).has_value(); });
    if (numbers == 0 && !word && (options_.text || dialect_.all_text) && cells.size() == dialect_.width &&
        (has_header || answers || recurs(cells, after)))
      return true;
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
    constexpr size_t beyond_chance = 16;
    if (seen > 0 && (fractions || cells.size() >= beyond_chance || (bits && cells.size() > 2))) {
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

  Table read_body() {
    const HoleMarks marks(dialect_, body_, names_, options_);
    const auto width = dialect_.width;
    auto typed = dialect_;
    for (size_t column = 0; column < width; ++column) typed.words[column] = marks.holds_words(column);
    decimal_ = find_decimal_mark(typed, body_, options_);
    stray_in_last_row_.clear();
    int64_t count = 0, seen = 0;
    Cells cells;
    for (auto rows = body_; next_row(rows, cells);) {
      ++seen;
      if (filled(cells) > 0 || (rows.began_with_hole() && width == 1))
        count = seen;  // Empty rows at the end are a spreadsheet's padding.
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
    std::map<size_t, std::map<std::string_view, std::vector<double*>>> places_of_cells;
    auto* place = table.values.data_ptr<double>();
    for (auto rows = body_; count-- > 0 && next_row(rows, cells);) {
      last_row_ = cells.front().data();
      for (size_t column = 0; column < width; ++column, ++place) {
        const auto cell = cells[column];
        *place = NAN;
        if (marks.is_hole(cell, column)) continue;
        if (marks.holds_words(column)) {
          places_of_cells[column][cell].push_back(place);
        } else if (const auto value = cell_value(cell, decimal_, !options_.decimal.empty())) {
          *place = *value;
        } else {
          stray_in_last_row_ = fmt::format(
              "line {}, cell {} holds {}, which is not a number; mend the cell, or name it with --missing if "
              "it marks a hole",
              rows.line(), column + 1, quote(cell));
          if (count > 0) throw Error(stray_in_last_row_);
        }
      }
    }
    for (const auto& [column, spellings] : places_of_cells) {
      std::map<std::string, std::vector<double*>> words;
      for (const auto& [cell, places] : spellings)
        std::ranges::copy(places, std::back_inserter(words[as_word(cell)]));
      for (const auto& [word, places] : words) {
        for (auto* target : places) *target = static_cast<double>(table.words[column].size());
        table.words[column].push_back(word);
      }
    }
    return table;
  }

  const ReadOptions& options_;
  Dialect dialect_;
  RowScanner body_;
  std::vector<std::string> names_;
  std::string_view last_name_;
  char decimal_ = '.';
  bool lone_title_ = false;
  const char* last_row_ = nullptr;
  std::string stray_in_last_row_;  // An error, unless that row is one of totals, and this its label.
};

}  // namespace

Table parse_table(std::string_view bytes, const ReadOptions& options, bool spelled) {
  auto text = decode_text(bytes);
  if (text.find('\0') != std::string::npos) {
    fail(
        "this is not a text table, nor a whole .npy, .npz, .mat, .safetensors, IDX, CIFAR-10 or PNG file; "
        "save it as one of those. Text in UTF-16 needs its byte-order mark");
  }
  const auto original = spelled ? text : "";
  const auto shifts = simplify(text);
  if (const auto bits = options.reader > 1 && options.separator.empty() ? bit_strings(text) : Tensor();
      bits.defined())
    return {bits, {}, {}};
  Parser parser(text, options);
  auto table = parser.run(spelled);
  if (!spelled) return table;

  auto& spelling = table.spelling.emplace(parser.locate(text, table.values.size(0)));
  spelling.text = original;
  spelling.recoded = original != bytes;
  const auto move_back = [&](size_t& place) {
    const auto after = std::ranges::upper_bound(shifts, place, {}, &std::pair<size_t, size_t>::first);
    place += after == shifts.begin() ? 0 : std::prev(after)->second;
  };
  if (spelling.header_end) move_back(*spelling.header_end);
  for (auto* spans : {&spelling.rows, &spelling.cells}) {
    for (auto& [begin, end] : *spans) {
      move_back(begin);
      move_back(end);
    }
  }
  return table;
}

}  // namespace harmonium::detail
