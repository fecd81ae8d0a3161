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

/// Plain TOML, in the order of the file. A dot in a quoted key divides it as any other does.
std::vector<ConfigEntry> parse_config(std::string_view bytes);

}  // namespace harmonium::detail
