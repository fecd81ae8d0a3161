#pragma once

#include "files/config.hpp"
#include "harmonium/runs.hpp"

namespace CLI {
class App;
}

// A run's settings as the flags of `train`. A sweep's grid and its cells' records are written in them too.
namespace harmonium::detail {

using Words = std::vector<std::string>;

/// These add flags to a command, which write into the spec when it is parsed.
void add_process_flags(CLI::App& command, RunSpec& run);
void add_model_flags(CLI::App& command, RunSpec& run, const std::string& params_flag = "--params");
void add_reading_flags(CLI::App& command, DataSpec& data, const std::string& source_flag = "--data");
void add_preprocessing_flags(CLI::App& command, DataSpec& data);
/// All that `train` takes besides `add_process_flags`. None is required.
void add_run_flags(CLI::App& command, RunSpec& run);

RunSpec parse_run(Words flags);
/// The flags for what differs from the defaults, in one spelling and order.
Words flags_of(RunSpec run);

/// The entries as flags of `command`. Keys at the top, and in a table named after the command, are flags;
/// keys in the tables [model] and [objective] are options, where `name` chooses the model or objective.
Words flags_from(const std::vector<ConfigEntry>& entries, const CLI::App& app, const CLI::App& command);
/// The same for `train`, where only the tables in `ignored` may belong to other commands.
Words run_flags_from(const std::vector<ConfigEntry>& entries, const Words& ignored);

}  // namespace harmonium::detail
