#pragma once

#include <string>
#include <vector>

namespace harmonium::detail {

/// One `key = value` of a settings file.
struct ConfigEntry {
  std::string table;  ///< The path to the key, with dots.
  std::string key;
  /// Numbers keep their spelling, since a sweep names its cells by it. A list in a list is joined by commas.
  std::vector<std::string> values;
  bool list = false;
};

/// TOML, in the order of the file. It may also repeat a table or a key, and leave plain words unquoted.
std::vector<ConfigEntry> parse_config(std::string_view bytes);

}  // namespace harmonium::detail
