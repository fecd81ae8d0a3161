#include "files/config.hpp"

#include <toml.hpp>

#include "files/text_encoding.hpp"
#include "util/fail.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

using Toml = toml::ordered_value;
using Lines = std::vector<std::string_view>;

std::string spelled(const Toml& value, const Lines& lines) {
  if (value.is_string()) return value.as_string();
  if (value.is_table()) fail("a list cannot hold tables; give each key a list of its own");
  if (value.is_array()) {
    std::vector<std::string> items;
    for (const auto& item : value.as_array()) items.push_back(spelled(item, lines));
    return join_list(items);
  }
  const auto place = value.location();
  std::string written(
      lines.at(place.first_line_number() - 1).substr(place.first_column_number() - 1, place.length()));
  if (value.is_integer() && !parse<int64_t>(written)) return std::to_string(value.as_integer());
  if (value.is_floating()) std::erase(written, '_');
  return written;
}

void add_entries(const Toml& table, const Lines& lines, const std::string& prefix,
                 std::vector<ConfigEntry>& entries) {
  for (const auto& [key, value] : table.as_table()) {
    const auto path = prefix + key;
    if (value.is_table()) {
      add_entries(value, lines, path + ".", entries);
      continue;
    }
    const auto dot = path.rfind('.');
    auto& entry = entries.emplace_back(ConfigEntry{
        path.substr(0, dot == std::string::npos ? 0 : dot), path.substr(dot + 1), {}, value.is_array()});
    for (const auto& item : value.is_array() ? value.as_array() : Toml::array_type{value})
      entry.values.push_back(spelled(item, lines));
  }
}

auto parsed_toml(const std::string& text) {
  return toml::try_parse_str<toml::ordered_type_config>(text + "\n", toml::spec::v(1, 1, 0));
}

/// What to tell the user about a line that TOML has refused.
std::string remedy_for(std::string_view line) {
  line = trim(line.substr(0, line.find(" #")));
  if (line.starts_with('['))
    return "open each table once, and where a key has the table's name, move it inside as name = ...";
  const auto equals = line.find('=');
  if (equals == std::string_view::npos)
    return line.starts_with(';') ? "begin a comment with #"
                                 : fmt::format("write {} = true if it is a switch", line);
  const auto key = trim(line.substr(0, equals)), value = trim(line.substr(equals + 1));
  if (parsed_toml(std::string(line)).is_ok())
    return key.find('.') == std::string_view::npos ? "give each key once"
                                                   : fmt::format("write \"{}\" = {}", key, value);
  const bool list = value.starts_with('[') || value.find(',') != std::string_view::npos;
  if (value.starts_with('{') || (value.starts_with('[') && !value.ends_with(']')))
    return "put text in quotes, and close each bracket";
  std::vector<std::string> items;
  for (auto item :
       list ? split(value.starts_with('[') ? value.substr(1, value.size() - 2) : value, ',') : Lines{value}) {
    item = trim(item);
    const auto as_it_is = item == "True" || item == "False"              ? lower_case(std::string(item))
                          : item.starts_with('.') && parse<double>(item) ? fmt::format("0{}", item)
                                                                         : std::string(item);
    if (item.size() > 1 && item.starts_with('"') && item.ends_with('"'))
      item = item.substr(1, item.size() - 2);
    items.push_back(
        parsed_toml("a = " + as_it_is).is_ok()
            ? as_it_is
            : fmt::format("{1}{0}{1}", item, item.find('\\') == std::string_view::npos ? '"' : '\''));
  }
  return fmt::format("write {} = {}{}{}", key, list ? "[" : "", fmt::join(items, ", "), list ? "]" : "");
}

}  // namespace

std::vector<ConfigEntry> parse_config(std::string_view bytes) {
  const auto text = decode_text(bytes);
  const auto lines = split(text, '\n');
  if (lines.size() == 1 && trim(text).find('\r') != std::string_view::npos)
    fail("its lines end with CR alone, which TOML does not allow; save it with LF or CRLF line ends");
  // The parser calls itself for each bracket.
  for (int depth = 0; const char letter : text) {
    depth = std::max(0, depth + (letter == '[' || letter == '{'   ? 1
                                 : letter == ']' || letter == '}' ? -1
                                                                  : 0));
    if (depth > 16) fail("brackets are nested too deeply");
  }
  const auto parsed = parsed_toml(text);
  if (parsed.is_err()) {
    const auto& error = parsed.unwrap_err().front();
    const auto line = std::clamp<size_t>(
        error.locations().empty() ? 1 : error.locations().front().first.first_line_number(), 1, lines.size());
    fail("line {} is not valid TOML; {}", line, remedy_for(lines[line - 1]));
  }
  std::vector<ConfigEntry> entries;
  add_entries(parsed.unwrap(), lines, "", entries);
  return entries;
}

}  // namespace harmonium::detail
