#include "applications/tables/column_kinds.hpp"

#include <numeric>
#include <span>

#include "data/text/cells.hpp"
#include "data/text/column_format.hpp"
#include "files/text_encoding.hpp"
#include "rows/chunks.hpp"
#include "util/fail.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

using Meaning = TypedColumn::Meaning;

std::map<int64_t, std::string> overruled_kinds(const Dataset& data, const std::vector<std::string>& kinds) {
  const std::vector<std::string> known{"number", "real", "whole", "category",  "ordered",
                                       "date",   "dmy",  "mdy",   "identifier"};
  std::map<int64_t, std::string> overruled;
  for (const auto& item : kinds) {
    const auto equals = item.rfind('=');
    const auto kind = equals == std::string::npos ? "" : item.substr(equals + 1);
    if (std::ranges::count(known, kind) == 0 && kind.find('<') == std::string::npos)
      fail("--kinds takes COLUMN=KIND, not '{}'; a kind is {}, or levels such as 'low<high'", item,
           fmt::join(known, ", "));
    const auto column = find_column(data, item.substr(0, equals));
    if (!column)
      fail("--kinds names no column in '{}'; give a number, or one of {}", item, data.column_names);
    overruled[*column] = kind;
  }
  return overruled;
}

/// The words as --kinds would list them, if there are several and all are steps of one usual rating scale.
std::string levels_of_scale(const std::vector<std::string>& words) {
  for (const std::string_view scale :
       {"strongly disagree<disagree<somewhat disagree<slightly disagree<neutral<neither<undecided<"
        "neither agree nor disagree<slightly agree<somewhat agree<agree<strongly agree",
        "very dissatisfied<dissatisfied<somewhat dissatisfied<neutral<neither satisfied nor dissatisfied<"
        "somewhat satisfied<satisfied<very satisfied",
        "never<almost never<rarely<seldom<occasionally<sometimes<often<usually<very often<almost "
        "always<always",
        "not at all<slightly<a little<somewhat<moderately<quite a bit<very<very much<extremely",
        "very poor<poor<fair<good<very good<excellent", "none<mild<moderate<severe<very severe",
        "very low<low<medium<moderate<high<very high"}) {
    std::vector<std::string> levels;
    for (const auto step : split(scale, '<')) {
      const auto word =
          std::ranges::find(words, step, [](const std::string& one) { return case_folded(one); });
      if (word != words.end()) levels.push_back(*word);
    }
    if (levels.size() == words.size() && levels.size() > 2) return fmt::to_string(fmt::join(levels, "<"));
  }
  return {};
}

/// Finds what one column is.
class ColumnReader {
 public:
  ColumnReader(const Dataset& data, int64_t column, std::string kind, const ReadOptions& options)
      : data_(data),
        column_(column),
        kind_(std::move(kind)),
        options_(options),
        result_{.cells = data.values.select(1, column).to(torch::kCPU, torch::kDouble),
                .words = words_of(data, column),
                .format = type_of(data, column).format,
                .overruled = !kind_.empty()} {}

  TypedColumn read(bool whole_table) {
    using enum ColumnType::Words;
    const auto declared = type_of(data_, column_).words;
    if (whole_table && kind_.empty() && declared != ordered && options_.reader >= 3 &&
        result_.words.size() <= 12)
      kind_ = levels_of_scale(result_.words);
    const bool levels =
        kind_ == "ordered" || kind_.find('<') != std::string::npos || (kind_.empty() && declared == ordered);
    if (kind_ == "identifier" || kind_ == "category") {
      result_.meaning = kind_ == "category" ? Meaning::category : Meaning::identifier;
    } else if (levels) {
      read_levels();
      if (!whole_table) result_.meaning = Meaning::category;
    } else if (!result_.words.empty() &&
               ((kind_.empty() && declared == category) || !read_numbers_in_words())) {
      result_.meaning = Meaning::category;
      if (kind_.empty() && declared == from_file) require_not_mostly_numbers();
      warn_of_cases();
    }
    if (result_.meaning == Meaning::number) find_step();
    if (whole_table && kind_.empty() && result_.meaning == Meaning::number && holds_codes())
      result_.meaning = Meaning::category;
    if (result_.meaning == Meaning::category && !result_.format.empty()) spell_out();
    return result_;
  }

 private:
  std::string name() const {
    return data_.column_names.empty() ? fmt::to_string(column_) : data_.column_names[column_];
  }

  void replace_words(const std::vector<double>& numbers) {
    auto& cells = result_.cells;
    cells = torch::where(cells.isnan(), cells,
                         torch::tensor(numbers, torch::kDouble).take(cells.nan_to_num(0).to(torch::kLong)));
  }

  /// Makes words of the numbers.
  void spell_out() {
    const auto format = ColumnFormat::from(std::exchange(result_.format, ""));
    std::vector<double> values;
    for (const auto& [value, count] : Tally(result_.cells).distinct) {
      values.push_back(value);
      result_.words.push_back(format.spell(value));
    }
    const auto cells = result_.cells.contiguous();
    result_.cells =
        torch::where(cells.isnan(), cells, torch::bucketize(cells, torch::tensor(values, torch::kDouble)));
  }

  void read_levels() {
    result_.meaning = Meaning::ordered;
    if (result_.words.empty()) {
      spell_out();
    } else if (kind_ == "ordered" && type_of(data_, column_).words != ColumnType::Words::ordered) {
      fail("{} holds words, whose order cannot be guessed; list them, as in --kinds '{}=low<middle<high'",
           describe_column(data_, column_), name());
    }
    if (kind_.find('<') == std::string::npos) return;
    const auto levels = split(kind_, '<');
    std::vector<double> places;
    for (const auto& word : result_.words) {
      const auto level = std::ranges::find(levels, word, trim);
      if (level == levels.end())
        fail("{} holds {:?}, which --kinds does not list among its levels; add it",
             describe_column(data_, column_), word);
      places.push_back(static_cast<double>(level - levels.begin()));
    }
    replace_words(places);
    result_.words.clear();
    for (const auto level : levels) result_.words.emplace_back(trim(level));
  }

  /// Whether the words are dates, prices or the like. Digits that were declared as text stay words, and so do
  /// those that begin with 0, unless they are many short ones.
  bool read_numbers_in_words() {
    const auto& words = result_.words;
    if (options_.reader < 3 && kind_.empty()) return false;
    const bool counts = words.size() > 20 && words.front().size() <= 4 &&
                        type_of(data_, column_).words == ColumnType::Words::from_file;
    if (kind_.empty() && (words.size() <= 2 || (!counts && std::ranges::all_of(words, looks_numeric))))
      return false;
    auto formats = formats_of(words);
    std::erase_if(formats, [&](const ColumnFormat& format) {
      const bool day_first = format.date.find('d') < format.date.find('m');
      return format.date.empty() ? kind_ == "date" || (formats.size() > 1 && options_.decimal.size() == 1 &&
                                                       options_.decimal[0] != format.decimal)
                                 : kind_ == (day_first ? "mdy" : "dmy");
    });
    if (formats.size() > 1) {
      fail("{} holds cells such as {:?}, which can be read in two ways; {}", describe_column(data_, column_),
           words.front(),
           formats.front().date.empty()
               ? "name the decimal mark with --decimal . or --decimal ,"
               : fmt::format("give --kinds {0}=dmy if the day comes first, or --kinds {0}=mdy", name()));
    }
    if (formats.empty()) {
      if (!kind_.empty()) require_numbers(data_, column_);
      return false;
    }
    std::vector<double> numbers;
    numbers.reserve(words.size());
    for (const auto& word : words) numbers.push_back(formats.front().read(word).value_or(NAN));
    replace_words(numbers);
    result_.words.clear();
    result_.format = formats.front().text();
    return true;
  }

  /// Numbers with a stray word among them are more likely damaged than a category.
  void require_not_mostly_numbers() const {
    const auto& words = result_.words;
    const auto is_number = [&, many = words.size() > 20 && options_.reader > 2](const std::string& word) {
      return looks_numeric(word) ||
             (many && word.find_first_of("0123456789") != std::string::npos && !formats_of({word}).empty());
    };
    const Tally tally(spread_rows(result_.cells, 2000).values);
    int64_t numbers = 0;
    for (const auto& [code, count] : tally.distinct)
      numbers += is_number(words.at(static_cast<size_t>(code))) ? count : 0;
    if (2 * numbers <= tally.cells()) return;
    if (const auto stray = std::ranges::find_if_not(words, is_number); stray != words.end()) {
      fail(
          "{} holds numbers and the text {:?}; mend such cells, name it with --missing if it marks a hole, "
          "or give --kinds {}=category",
          describe_column(data_, column_), *stray, name());
    }
  }

  void warn_of_cases() const {
    std::map<std::string, std::string> seen;
    for (const auto& word : result_.words) {
      if (const auto [other, is_new] = seen.emplace(case_folded(word), word); !is_new)
        return warn(fmt::format("{} has the categories {:?} and {:?}; respell one if they are the same",
                                describe_column(data_, column_), other->second, word));
    }
  }

  void find_step() {
    const auto values = Tally(result_.cells).sorted;
    if (kind_ == "whole") std::tie(result_.decimals, result_.step) = std::pair(0, 1);
    for (int64_t decimals = 0; decimals <= 6 && result_.decimals < 0 && kind_ != "real"; ++decimals) {
      if (!values.round(decimals).allclose(values, 1e-15, 0)) continue;
      // Only a round step is kept, such as 25 grams or a day's seconds.
      int64_t common = 86'400'000'000;
      const double unit = std::pow(10.0, static_cast<double>(decimals));
      for (const double value : std::span(values.const_data_ptr<double>(), values.numel()))
        common = std::gcd(common, std::llround(std::fmod(value * unit, 86'400'000'000.0)));
      std::tie(result_.decimals, result_.step) = std::pair(decimals, static_cast<double>(common) / unit);
    }
  }

  /// Two values, or a few whole ones that lie far apart, as postcodes do.
  bool holds_codes() const {
    const Tally tally(result_.cells);
    const auto count = std::ssize(tally.distinct);
    if (count <= 2) return true;
    if (result_.decimals != 0 || !result_.format.empty() || tally.share_in_groups_of(fewest_rows_shown) < 0.5)
      return false;
    const auto parts = words_of_name(name());
    if (!parts.empty() && among(parts.back(), {"zip", "zipcode", "postcode", "code", "plz"})) return true;
    const double span = (tally.distinct.back().first - tally.distinct.front().first) / result_.step;
    const bool even = std::ranges::max(tally.distinct, {}, &std::pair<double, int64_t>::second).second <
                      tally.cells() * 3 / 4;
    return count <= 20 && even && tally.share_in_groups_of(fewest_rows_shown) >= 0.9 &&
           span > 50 * static_cast<double>(count);
  }

  const Dataset& data_;
  int64_t column_;
  std::string kind_;
  const ReadOptions& options_;
  TypedColumn result_;
};

}  // namespace

Tally::Tally(const Tensor& cells)
    : sorted(std::get<0>(cells.masked_select(~cells.isnan()).to(torch::kCPU, torch::kDouble).sort())) {
  for (const double value : std::span(sorted.data_ptr<double>(), sorted.numel())) {
    if (distinct.empty() || distinct.back().first != value) distinct.emplace_back(value, 0);
    ++distinct.back().second;
  }
}

double Tally::share_in_groups_of(int64_t size) const {
  int64_t total = 0;
  for (const auto& [value, count] : distinct) total += count >= size ? count : 0;
  return static_cast<double>(total) / static_cast<double>(std::max<int64_t>(1, cells()));
}

std::vector<TypedColumn> typed_columns(const Dataset& data, const DataSpec& spec, bool whole_table) {
  auto overruled = overruled_kinds(data, spec.kinds);
  std::vector<TypedColumn> columns;
  for (int64_t column = 0; column < data.values.size(1); ++column)
    columns.push_back(ColumnReader(data, column, overruled[column], spec.reading).read(whole_table));
  if (whole_table) find_identifiers(columns, data.column_names);
  return columns;
}

}  // namespace harmonium::detail
