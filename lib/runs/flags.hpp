#pragma once

#include "files/config.hpp"
#include "harmonium/runs.hpp"

namespace CLI {
class App;
}

// The table of a run's settings. Each entry is a flag of `train`, and says whether settings.json holds it.
// TOML files, Python's keywords and a sweep's grid are all written in these flags.
namespace harmonium::detail {

using Words = std::vector<std::string>;
/// What a run's result depends on, by the name of the flag or option.
using Settings = std::map<std::string, std::string>;

/// These add flags to a command, which write into the spec when it is parsed.
void add_process_flags(CLI::App& command, RunSpec& run);
void add_model_flags(CLI::App& command, RunSpec& run, const std::string& params_flag = "--params");
void add_reading_flags(CLI::App& command, DataSpec& data, const std::string& source_flag = "--data");
void add_preprocessing_flags(CLI::App& command, DataSpec& data);
/// All that `train` takes besides `add_process_flags`. None is required.
void add_run_flags(CLI::App& command, RunSpec& run);

/// What settings.json holds of the spec itself. `has_sites` says whether the data are an alignment.
Settings saved_settings(RunSpec run, bool has_sites);
/// The opposite. What the settings lack keeps its default.
RunSpec spec_of(Settings settings);
/// Those that a resumed run may change.
Words settings_that_may_change();
/// Those that each layer of a stack has for itself.
Words settings_of_layers();

RunSpec parse_run(Words flags);
/// The flags for what differs from the defaults, in one spelling and order.
Words flags_of(RunSpec run);

/// The entries as flags of `command`. Keys at the top, and in a table named after the command, are flags;
/// keys in the tables [model] and [objective] are options, where `name` chooses the model or objective.
Words flags_from(const std::vector<ConfigEntry>& entries, const CLI::App& app, const CLI::App& command);
/// The same for `train`, where only the tables in `ignored` may belong to other commands.
Words run_flags_from(const std::vector<ConfigEntry>& entries, const Words& ignored);

}  // namespace harmonium::detail
