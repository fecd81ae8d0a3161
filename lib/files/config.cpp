#include "files/config.hpp"

#include <CLI/CLI.hpp>
#include <toml.hpp>

#include "files/text_encoding.hpp"
#include "util/fail.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

using Toml = toml::ordered_value;

/// Takes a table's heading or one `key = value` off the front of `text`, and drops its comments.
std::string take_statement(std::string_view& text) {
  std::string statement, brackets;
  std::string_view quote;
  const auto take = [&](size_t count) {
    statement += text.substr(0, count);
    text.remove_prefix(std::min(count, text.size()));
  };
  while (!text.empty()) {
    const char letter = text.front();
    if (letter == '\n' && quote.size() < 3) quote = {};
    if (!quote.empty()) {
      take(text.starts_with(quote)             ? std::exchange(quote, {}).size()
           : letter == '\\' && quote[0] == '"' ? 2
                                               : 1);
    } else if (letter == '"' || letter == '\'') {
      quote = text.substr(0, text.starts_with(std::string(3, letter)) ? 3 : 1);
      take(quote.size());
    } else if (letter == '#') {
      text.remove_prefix(std::min(text.size(), text.find('\n')));
    } else {
      take(1);
      if (letter == '\n' && brackets.empty()) break;
      if (letter == '=' && brackets.ends_with('[')) break;
      if (letter == '[' || letter == '{') brackets += letter;
      if (brackets.size() > 16) fail("brackets are nested too deeply");
      if ((letter == ']' || letter == '}') && !brackets.empty()) brackets.pop_back();
    }
  }
  if (!brackets.empty()) fail("a bracket is not matched; add it");
  return std::string(trim(statement));
}

std::string dotted(const std::string& table, const std::string& key) {
  return table.empty() || key.empty() ? table + key : table + "." + key;
}

std::string spelled(const Toml& value, std::string_view statement) {
  if (value.is_string()) return value.as_string();
  if (value.is_table()) fail("a list cannot hold tables; give each key a list of its own");
  if (value.is_array()) {
    std::vector<std::string> items;
    for (const auto& item : value.as_array()) items.push_back(spelled(item, statement));
    return join_list(items);
  }
  const auto place = value.location();
  std::string written(split(statement, '\n')
                          .at(place.first_line_number() - 1)
                          .substr(place.first_column_number() - 1, place.length()));
  if (value.is_integer() && !parse<int64_t>(written)) return std::to_string(value.as_integer());
  if (value.is_floating()) std::erase(written, '_');
  return written;
}

void add_entries(const Toml& table, std::string_view statement, const std::string& path,
                 std::vector<ConfigEntry>& entries) {
  for (const auto& [key, value] : table.as_table()) {
    if (value.is_table()) {
      add_entries(value, statement, dotted(path, key), entries);
      continue;
    }
    auto& entry = entries.emplace_back(ConfigEntry{path, key, {}, value.is_array()});
    for (const auto& item : value.is_array() ? value.as_array() : Toml::array_type{value})
      entry.values.push_back(spelled(item, statement));
  }
}

std::string heading_of(const Toml& value) {
  if (value.is_array()) return heading_of(value.as_array().front());
  const auto& table = value.as_table();
  return table.empty() ? "" : dotted(table.begin()->first, heading_of(table.begin()->second));
}

/// What is not TOML, such as `data = bars`, has the meaning that CLI11's settings files give it.
void add_loose_entries(const std::string& statement, const std::string& path,
                       std::vector<ConfigEntry>& entries) {
  if (statement.starts_with('[') || (statement.find('{') < statement.find_first_of("\"'")))
    fail("this is not valid TOML; put text in quotes");
  std::istringstream stream(statement);
  try {
    for (const auto& item : CLI::ConfigTOML().from_config(stream)) {
      entries.push_back({dotted(path, fmt::to_string(fmt::join(item.parents, "."))), item.name, item.inputs,
                         statement.ends_with(']')});
    }
  } catch (const CLI::ParseError& error) {
    fail("{}; put text that holds backslashes in single quotes", error.what());
  }
}

}  // namespace

std::vector<ConfigEntry> parse_config(std::string_view bytes) {
  const auto text = decode_text(bytes);
  std::vector<ConfigEntry> entries;
  std::string table;
  // Each statement is parsed alone, so that a bare word in one does not change how the others are read.
  for (std::string_view rest = text; !rest.empty();) {
    const char* start = rest.data();
    try {
      const auto statement = take_statement(rest);
      const auto parsed =
          toml::try_parse_str<toml::ordered_type_config>(statement + "\n", toml::spec::v(1, 1, 0));
      if (parsed.is_err()) {
        add_loose_entries(statement, table, entries);
      } else if (statement.starts_with('[')) {
        table = heading_of(parsed.unwrap());
        if (lower_case(table) == "default") table.clear();
      } else {
        add_entries(parsed.unwrap(), statement, table, entries);
      }
    } catch (const Error& error) {
      fail("line {}: {}", std::count(text.data(), start, '\n') + 1, error.what());
    }
    // A key that is repeated at once continues its list.
    const auto last = entries.rbegin();
    if (entries.size() < 2 || last[0].table != last[1].table || last[0].key != last[1].key) continue;
    std::ranges::copy(last[0].values, std::back_inserter(last[1].values));
    entries.pop_back();
  }
  return entries;
}

}  // namespace harmonium::detail
