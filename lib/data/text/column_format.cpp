#include "data/text/column_format.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>

#include "data/text/cells.hpp"
#include "util/fail.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

constexpr std::string_view decimal_digits = "0123456789";

std::vector<ColumnFormat> date_formats() {
  std::vector<ColumnFormat> formats{{"%H:%M:%S"}, {"%H:%M"}, {"%Y-%m"}};
  for (const std::string day :
       {"%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%d-%m-%Y", "%d-%b-%Y", "%d-%b-%y", "%d/%m/%Y",
        "%m/%d/%Y", "%-d/%-m/%Y", "%-m/%-d/%Y", "%d/%m/%y", "%m/%d/%y", "%-m/%-d/%y"}) {
    for (const auto* time : {"", " %H:%M:%S", "T%H:%M:%S", "T%H:%M:%SZ", " %H:%M", " %-H:%M"})
      formats.push_back({day + time});
  }
  return formats;
}

/// With the signs that stand around the digits of the first word, and each way of marking them.
std::vector<ColumnFormat> number_formats(std::string_view word) {
  const auto first = word.find_first_of(decimal_digits);
  if (first == std::string_view::npos) return {};
  std::string prefix(word.substr(0, first)), suffix(word.substr(word.find_last_of(decimal_digits) + 1));
  std::erase(prefix, '-');
  constexpr std::array<std::string_view, 9> signs{"", "$", "€", "£", "¥", "₹", "R$", "US$", "%"};
  const auto is_sign = [&](std::string_view text) { return std::ranges::count(signs, trim(text)) > 0; };
  const bool is_unit = suffix.starts_with(' ') && suffix.size() <= 4;
  if (!is_sign(prefix) || (!is_sign(suffix) && !is_unit)) return {};
  std::vector<ColumnFormat> formats;
  for (const auto& [decimal, group] :
       {std::pair('.', '\0'), {',', '\0'}, {'.', ','}, {',', '.'}, {'.', ' '}, {',', ' '}, {'.', '\''}}) {
    const bool english = prefix == "$" || prefix == "£", share = trim(suffix) == "%";
    if ((english && decimal != '.') || (share && group != 0)) continue;
    formats.push_back({"", prefix, suffix, decimal, group});
  }
  return formats;
}

/// Notes the decimals and the leading zeros that all words keep to.
ColumnFormat with_widths(ColumnFormat format, const std::vector<std::string>& words) {
  const auto decimals_in = [&](const std::string& word) {
    const auto mark = word.rfind(format.decimal, word.size() - format.suffix.size() - 1);
    return mark == std::string::npos ? 0 : static_cast<int>(word.size() - format.suffix.size() - mark - 1);
  };
  const auto first = decimals_in(words.front());
  if (std::ranges::all_of(words, [&](const auto& word) { return decimals_in(word) == first; }))
    format.decimals = first;
  if (const auto padded = std::ranges::find_if(words, has_leading_zero); padded != words.end())
    format.digits = static_cast<int>(padded->size());
  return format;
}

}  // namespace

ColumnFormat ColumnFormat::from(const std::string& text) {
  if (text.empty()) return {};
  const auto parts = split(text, '\t');
  const auto number = [&](size_t i) { return std::clamp(parse<int>(parts[i]).value_or(0), -1, 127); };
  if (parts.size() != 7) fail("the format of a column is damaged");
  return {std::string(parts[0]),
          std::string(parts[1]),
          std::string(parts[2]),
          static_cast<char>(number(3)),
          static_cast<char>(number(4)),
          number(5),
          number(6)};
}

std::string ColumnFormat::text() const {
  return fmt::format("{}\t{}\t{}\t{:d}\t{:d}\t{}\t{}", date, prefix, suffix, decimal, group, decimals,
                     digits);
}

std::optional<double> ColumnFormat::read(const std::string& word) const {
  if (!date.empty()) {
    std::tm time{};
    std::tie(time.tm_year, time.tm_mday) = std::pair(70, 1);
    const char* end = strptime(word.c_str(), date.c_str(), &time);
    return end != nullptr && *end == 0 ? std::optional<double>(timegm(&time)) : std::nullopt;
  }
  std::string_view rest = word;
  const auto take = [&](std::string_view start) {
    const bool found = rest.starts_with(start);
    rest.remove_prefix(found ? start.size() : 0);
    return found;
  };
  bool negative = take("-");
  if (!take(prefix) || !rest.ends_with(suffix)) return std::nullopt;
  rest.remove_suffix(suffix.size());
  negative = negative || take("-");
  std::string plain(rest);
  const auto whole = rest.substr(0, rest.find(decimal));
  if (group != 0 && could_be_thousands(whole, group) &&
      rest.find(group, whole.size()) == std::string_view::npos)
    std::erase(plain, group);
  if (plain.find_first_not_of(std::string(decimal_digits) + decimal) != std::string::npos)
    return std::nullopt;
  std::ranges::replace(plain, decimal, '.');
  const auto value = parse<double>(plain);
  return value && negative ? -*value : value;
}

std::string ColumnFormat::spell(double number) const {
  if (!date.empty()) {
    constexpr double far_future = 1e13;
    const auto seconds = static_cast<std::time_t>(std::llround(std::clamp(number, -far_future, far_future)));
    std::tm time{};
    std::array<char, 64> letters{};
    return {letters.data(),
            std::strftime(letters.data(), letters.size(), date.c_str(), gmtime_r(&seconds, &time))};
  }
  const double size = std::abs(number);
  auto text = decimals >= 0 ? fmt::format("{:0{}.{}f}", size, digits, decimals)
              : size < 1e9  ? fmt::format("{:.12g}", size)
                            : fmt::to_string(size);
  const auto point = std::min(text.size(), text.find_first_of(".e"));
  std::ranges::replace(text, '.', decimal);
  for (auto place = point; group != 0 && place > 3; place -= 3) text.insert(place - 3, 1, group);
  return fmt::format("{}{}{}{}", number < 0 ? "-" : "", prefix, text, suffix);
}

std::vector<ColumnFormat> formats_of(const std::vector<std::string>& words) {
  static const auto dates = date_formats();
  std::vector<ColumnFormat> found;
  for (const auto& candidates : {number_formats(words.front()), dates}) {
    for (const auto& format : candidates) {
      // strptime takes almost anything, so a date must also come back as it was written.
      const auto reads = [&](const std::string& word) {
        const auto value = format.read(word);
        return value && (format.date.empty() || format.spell(*value) == word);
      };
      const auto means_the_same = [&](const ColumnFormat& other) {
        return std::ranges::all_of(words,
                                   [&](const auto& word) { return format.read(word) == other.read(word); });
      };
      if (std::ranges::all_of(words, reads) && std::ranges::none_of(found, means_the_same))
        found.push_back(format.date.empty() ? with_widths(format, words) : format);
    }
  }
  return found;
}

}  // namespace harmonium::detail
