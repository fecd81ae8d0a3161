#include "harmonium/arrow.hpp"

#include <c10/util/Half.h>
#include <c10/util/ScopeExit.h>

#include <numeric>

#include "applications/tables/arrow_abi.hpp"
#include "data/text/column_format.hpp"
#include "files/text_encoding.hpp"
#include "rows/chunks.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"
#include "util/text.hpp"

namespace harmonium {
namespace detail {
namespace {

/// The cells of one array, by the format string of its type.
class ArrowCells {
 public:
  ArrowCells(const ArrowSchema& schema, const ArrowArray& array) : format_(schema.format), array_(array) {}

  static bool is_text(std::string_view format) { return among(format, {"u", "U", "vu"}); }
  bool is_null(int64_t i) const { return format_ == "n" || (array_.buffers[0] != nullptr && !bit(0, i)); }

  double number(int64_t i) const {
    if (format_.starts_with("d:")) return decimal(i);
    if (format_.starts_with('t') && format_.size() >= 3) return seconds(i);
    switch (format_.size() == 1 ? format_.front() : 0) {
      case 'b':
        return bit(1, i) ? 1 : 0;
      case 'c':
        return value<int8_t>(i);
      case 'C':
        return value<uint8_t>(i);
      case 's':
        return value<int16_t>(i);
      case 'S':
        return value<uint16_t>(i);
      case 'i':
        return value<int32_t>(i);
      case 'I':
        return value<uint32_t>(i);
      case 'l':
        return value<int64_t>(i);
      case 'L':
        return value<uint64_t>(i);
      case 'e':
        return value<c10::Half>(i);
      case 'f':
        return value<float>(i);
      case 'g':
        return value<double>(i);
      default:
        refuse();
    }
  }

  std::string word(int64_t i) const {
    if (!is_text(format_)) return fmt::to_string(number(i));
    if (format_ == "vu") {
      // 16 bytes: the size, and then the text if it is short, or else its start, its buffer and its place
      // there.
      const auto* view = buffer<int32_t>(1) + 4 * (array_.offset + i);
      const char* text =
          view[0] <= 12 ? reinterpret_cast<const char*>(view + 1) : buffer<char>(2 + view[2]) + view[3];
      return {text, static_cast<size_t>(view[0])};
    }
    const auto start = [&](int64_t k) {
      return static_cast<int64_t>(format_ == "u" ? value<int32_t>(k) : value<int64_t>(k));
    };
    return {buffer<char>(2) + start(i), static_cast<size_t>(start(i + 1) - start(i))};
  }

 private:
  [[noreturn]] void refuse() const {
    fail(
        "its Arrow type '{}' is no number, text, date or category; convert the column, or leave it out with "
        "--drop-columns",
        format_);
  }
  template <typename T>
  const T* buffer(int64_t which) const {
    return static_cast<const T*>(array_.buffers[which]);
  }
  template <typename T>
  double value(int64_t i) const {
    return static_cast<double>(buffer<T>(1)[array_.offset + i]);
  }
  bool bit(int64_t which, int64_t i) const {
    const auto place = static_cast<uint64_t>(array_.offset + i);
    return (buffer<uint8_t>(which)[place / 8] & (1U << (place % 8))) != 0;
  }

  /// "d:DIGITS,SCALE", perhaps with the bits of the integer after them.
  double decimal(int64_t i) const {
    const auto parts = split(format_, ',');
    if (parts.size() < 2 || (parts.size() > 2 && parts[2] != "128")) refuse();
    const auto* halves = buffer<int64_t>(1) + 2 * (array_.offset + i);
    const double whole = static_cast<double>(halves[0]) +
                         std::ldexp(static_cast<double>(halves[1] + (halves[0] < 0 ? 1 : 0)), 64);
    return whole / std::pow(10, parse<double>(parts[1]).value_or(0));
  }

  /// "t", then d, s, t or D for a date, a timestamp, a time of day or a duration, and then the unit.
  double seconds(int64_t i) const {
    const auto unit = std::string_view("smun").find(format_[2]);
    if (format_ == "tdD") return 86'400 * value<int32_t>(i);
    if (format_[1] == 'i' || unit == std::string_view::npos) refuse();
    if (format_ == "tts" || format_ == "ttm") return value<int32_t>(i) / std::pow(1000, unit);
    const auto ticks = std::lldiv(buffer<int64_t>(1)[array_.offset + i], std::llround(std::pow(1000, unit)));
    return static_cast<double>(ticks.quot) + static_cast<double>(ticks.rem) / std::pow(1000, unit);
  }

  std::string_view format_;
  const ArrowArray& array_;
};

/// One column, gathered from the batches.
class ArrowColumn {
 public:
  explicit ArrowColumn(const ArrowSchema& schema) : schema_(schema) {}

  void append(const ArrowArray& array, int64_t first, int64_t count) {
    const ArrowCells cells(schema_, array);
    std::vector<double> entries;
    for (int64_t i = 0; schema_.dictionary != nullptr && i < array.dictionary->length; ++i) {
      const ArrowCells dictionary(*schema_.dictionary, *array.dictionary);
      entries.push_back(dictionary.is_null(i) ? NAN : code_of(dictionary.word(i)));
    }
    const bool text = ArrowCells::is_text(schema_.format);
    for (auto i = first; i < first + count; ++i) {
      values_.push_back(cells.is_null(i)                ? NAN
                        : schema_.dictionary != nullptr ? entries.at(static_cast<size_t>(cells.number(i)))
                        : text                          ? code_of(cells.word(i))
                                                        : cells.number(i));
    }
  }

  /// Words without an order of their own are sorted, as a file's are.
  void finish(Dataset& table, int64_t column) const {
    using enum ColumnType::Words;
    constexpr int64_t ordered_flag = 1;
    auto& type = table.column_types[column];
    type.words = schema_.dictionary == nullptr         ? text
                 : (schema_.flags & ordered_flag) != 0 ? ordered
                                                       : category;
    auto values = torch::tensor(values_, torch::kDouble);
    auto& words = table.column_words[column];
    words.resize(codes_.size());
    std::vector<double> places(codes_.size());
    for (size_t rank = 0; const auto& [word, code] : codes_) {
      const auto place = type.words == ordered ? code : rank++;
      words[place] = word;
      places[code] = static_cast<double>(place);
    }
    if (!words.empty())
      values =
          torch::where(values.isnan(), values,
                       torch::tensor(places, torch::kDouble).take(values.nan_to_num(0).to(torch::kLong)));
    table.values.select(1, column).copy_(values);
    if (const auto kind = std::string_view(schema_.format).substr(0, 2); among(kind, {"td", "ts", "tt"})) {
      const bool days = !(values % 86'400 > 0).any().item<bool>();
      type.format = ColumnFormat{kind == "tt" ? "%H:%M:%S" : days ? "%Y-%m-%d" : "%Y-%m-%d %H:%M:%S"}.text();
    }
  }

 private:
  double code_of(const std::string& word) {
    if (word.find('\0') != std::string::npos) fail("a cell holds a zero byte; remove it");
    return static_cast<double>(codes_.emplace(composed(word), codes_.size()).first->second);
  }

  const ArrowSchema& schema_;
  std::vector<double> values_;
  std::map<std::string, size_t> codes_;  // In the order of their first appearance.
};

}  // namespace
}  // namespace detail

Dataset from_arrow(ArrowArrayStream& stream, const std::vector<std::string>& blank) {
  using namespace detail;
  const auto releasing = [](auto& held) {
    return c10::make_scope_exit([&held] {
      if (held.release != nullptr) held.release(&held);
    });
  };
  const auto require = [&](int status) {
    const char* reason = status != 0 ? stream.get_last_error(&stream) : nullptr;
    if (status != 0) fail("the table cannot be read: {}", reason != nullptr ? reason : "its stream failed");
  };
  const auto stream_guard = releasing(stream);
  ArrowSchema schema{};
  const auto schema_guard = releasing(schema);
  require(stream.get_schema(&stream, &schema));
  if (std::string_view(schema.format) != "+s" || schema.n_children == 0) fail("the table has no columns");

  Dataset table(torch::zeros({1, schema.n_children}, torch::kDouble));
  std::map<int64_t, ArrowColumn> columns;
  for (int64_t i = 0; i < schema.n_children; ++i) {
    table.column_names.push_back(
        composed(schema.children[i]->name != nullptr ? schema.children[i]->name : ""));
    columns.emplace(i, *schema.children[i]);
  }
  for (const auto& name : blank) columns.erase(find_column(table, name).value_or(-1));
  int64_t rows = 0;
  while (true) {
    ArrowArray batch{};
    const auto batch_guard = releasing(batch);
    require(stream.get_next(&stream, &batch));
    if (batch.release == nullptr) break;
    rows += batch.length;
    require_memory(32 * static_cast<double>(rows) * static_cast<double>(schema.n_children), "the table",
                   "use part of it");
    for (auto& [i, column] : columns) {
      try {
        column.append(*batch.children[i], batch.offset, batch.length);
      } catch (const Error& error) {
        fail("{}: {}", describe_column(table, i), error.what());
      }
    }
  }
  if (rows == 0) fail("the data have no rows");
  table.values = torch::full({rows, schema.n_children}, NAN, torch::kDouble);
  table.column_words.resize(schema.n_children);
  table.column_types.resize(schema.n_children);
  for (const auto& [i, column] : columns) column.finish(table, i);
  return table;
}

}  // namespace harmonium
