#include "config_file.hpp"

#include <CLI/CLI.hpp>
#include <sstream>

#include "util/fail.hpp"

namespace harmonium::cli {

namespace {

using detail::fail;

/// CLI11 misreads comments inside arrays, inline tables and open brackets. This drops the first and refuses
/// the rest.
std::string plain_toml(const std::string& text) {
  std::string plain;
  char quote = 0;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (quote == 0 && text[i] == '#') i = text.find('\n', i);
    if (i == std::string::npos) break;
    const char letter = text[i];
    plain += letter;
    if (quote == '"' && letter == '\\' && i + 1 < text.size()) {
      plain += text[++i];
    } else if (quote != 0) {
      if (letter == quote || letter == '\n') quote = 0;
    } else if (letter == '"' || letter == '\'') {
      quote = letter;
    } else if (letter == '[' || letter == ']') {
      depth += letter == '[' ? 1 : -1;
    } else if (letter == '{' || (letter == '=' && depth != 0)) {
      fail("line {}: {}", std::ranges::count(plain, '\n') + 1,
           letter == '{' ? "inline tables are not read; write table.key = value"
                         : "a bracket before this is not matched; add it");
    }
  }
  if (depth != 0) fail("a bracket is not matched; add it");
  return plain;
}

}  // namespace

std::vector<ConfigEntry> parse_config(const std::string& text) {
  std::vector<ConfigEntry> entries;
  std::istringstream plain(plain_toml(text));
  for (const auto& item : CLI::ConfigTOML().from_config(plain)) {
    if (item.name == "++" || item.name == "--") continue;  // CLI11's marks around a table
    entries.push_back({fmt::to_string(fmt::join(item.parents, ".")), item.name, item.inputs});
  }
  return entries;
}

Words flags_from(const std::vector<ConfigEntry>& entries, const CLI::App& app, const CLI::App& command) {
  Words flags;
  for (const auto& item : entries) {
    const auto& table = item.table;
    const bool option = table == "model" || table == "objective";
    if (option && command.get_option_no_throw("--" + table) == nullptr) continue;
    if (option && item.key != "name") {
      flags.push_back(fmt::format("--set={}.{}={}", table, item.key, fmt::join(item.values, ",")));
      continue;
    }
    if (!option && !table.empty() && table != command.get_name()) {
      if (app.get_subcommand_no_throw(table) == nullptr)
        fail("the table [{}] is not a command, [model] or [objective]", table);
      continue;
    }
    auto flag = "--" + (option ? table : item.key);
    std::ranges::replace(flag, '_', '-');
    const auto* known = command.get_option_no_throw(flag);
    const auto takes_flag = [&](const CLI::App* other) {
      return other->get_option_no_throw(flag) != nullptr;
    };
    if (known == nullptr && table.empty() && !app.get_subcommands(takes_flag).empty()) continue;
    if (known == nullptr) fail("'{}' is not a flag of {}; see its --help", item.key, command.get_name());
    if (item.values.size() > 1 && known->get_multi_option_policy() != CLI::MultiOptionPolicy::TakeAll)
      fail("'{}' takes one value, not a list; a sweep lists values under [grid]", item.key);
    for (const auto& value : item.values) {
      const bool optional_value = known->get_expected_min() == 0 && known->get_expected_max() == 1;
      if (optional_value && value == "false") continue;
      flags.push_back(optional_value && value == "true" ? flag : fmt::format("{}={}", flag, value));
    }
  }
  return flags;
}

}  // namespace harmonium::cli
