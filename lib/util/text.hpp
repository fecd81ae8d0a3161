#pragma once

#include <algorithm>
#include <charconv>
#include <iomanip>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace harmonium::detail {

inline std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const auto first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return text.substr(0, 0);
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

inline std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (auto end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

inline bool among(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, text) != words.end();
}

/// Whether a cell is one of the usual marks of a hole.
inline bool is_missing(std::string_view cell) {
  return among(cell, {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", "?"});
}

/// Items separated by commas. One that holds a comma stands in double quotes.
inline std::string join_list(const std::vector<std::string>& items) {
  std::ostringstream text;
  for (const auto& item : items) {
    if (&item != items.data()) text << ',';
    item.find(',') == std::string::npos && !item.starts_with('"') ? text << item : text << std::quoted(item);
  }
  return text.str();
}

inline std::vector<std::string> split_list(const std::string& list) {
  std::istringstream text(list);
  std::vector<std::string> items;
  for (std::string item; text.peek() == '"' ? text >> std::quoted(item) : std::getline(text, item, ',');) {
    if (!item.empty()) items.push_back(item);
  }
  return items;
}

/// The number that the whole of `text` spells, in any locale.
template <typename Number>
std::optional<Number> parse(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

inline std::string lower_case(std::string text) {
  for (auto& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return text;
}

}  // namespace harmonium::detail
