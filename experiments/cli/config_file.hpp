#pragma once

#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace harmonium::cli {

using Words = std::vector<std::string>;

/// One `key = value` of a TOML file.
struct ConfigEntry {
  std::string table;
  std::string key;
  Words values;
};

std::vector<ConfigEntry> parse_config(const std::string& text);

/// The entries as flags of `command`. Keys at the top, and in a table named after the command, are flags;
/// keys in the tables [model] and [objective] are options, where `name` chooses the model or objective.
Words flags_from(const std::vector<ConfigEntry>& entries, const CLI::App& app, const CLI::App& command);

}  // namespace harmonium::cli
