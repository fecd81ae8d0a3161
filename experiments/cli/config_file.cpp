#include "config_file.hpp"

#include <CLI/CLI.hpp>

#include "util/fail.hpp"

namespace harmonium::cli {

using detail::fail;

std::vector<ConfigEntry> read_config(const std::string& file) {
  std::vector<ConfigEntry> entries;
  for (const auto& item : CLI::ConfigTOML().from_file(file)) {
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
    for (const auto& value : item.values) {
      const bool optional_value = known->get_expected_min() == 0 && known->get_expected_max() == 1;
      if (optional_value && value == "false") continue;
      flags.push_back(optional_value && value == "true" ? flag : fmt::format("{}={}", flag, value));
    }
  }
  return flags;
}

}  // namespace harmonium::cli
