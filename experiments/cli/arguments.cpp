#include "arguments.hpp"

#include <CLI/CLI.hpp>

#include "files/bytes.hpp"
#include "ranks/transport.hpp"
#include "util/fail.hpp"

namespace harmonium::cli {
namespace {

using detail::flags_from;

/// The words after the program's name, with any configuration file's flags put before the typed ones.
std::vector<std::string> expand_config(std::vector<std::string> words, CLI::App& app) {
  const auto* command = words.empty() ? nullptr : app.get_subcommand_no_throw(words.front());
  std::vector<std::string> flags;
  for (size_t i = 1;
       command != nullptr && command->get_option_no_throw("--config") != nullptr && i < words.size(); ++i) {
    const bool joined = words[i].starts_with("--config=");
    if (!joined && (words[i] != "--config" || i + 1 == words.size())) continue;
    const auto file = joined ? words[i].substr(9) : words[i + 1];
    const auto text = detail::read_file(file);
    std::ranges::copy(
        detail::naming_file(file, [&] { return flags_from(detail::parse_config(text), app, *command); }),
        std::back_inserter(flags));
  }
  words.insert(words.begin() + (flags.empty() ? 0 : 1), flags.begin(), flags.end());
  return words;
}

}  // namespace

Words flags_for(const std::string& command, const std::vector<detail::ConfigEntry>& entries) {
  CLI::App app;
  Arguments unused;
  add_commands(app, unused);
  return flags_from(entries, app, *app.get_subcommand(command));
}

Arguments parse_words(Words words) {
  CLI::App app;
  Arguments arguments;
  add_commands(app, arguments);
  std::ranges::reverse(words);
  try {
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    throw Error(error.what());
  }
  return arguments;
}

SamplerOptions Arguments::sampler(const SamplerOptions& trained) const {
  Options options{{"sampler", "langevin"}};
  for (const auto& [name, value] : langevin) {
    if (!value.empty()) options.set(name, value);
  }
  const auto typed = SamplerOptions::from(options);
  auto result = sampling.sampler;
  if (result.method == "auto") result.method = trained.method;
  result.step_size = (options.has("step_size") ? typed : trained).step_size;
  result.noise = (options.has("noise") ? typed : trained).noise;
  result.clamp = (options.has("clamp") ? typed : trained).clamp;
  return result;
}

std::optional<int> parse_arguments(int argc, const char* const* argv, Arguments& arguments) {
  CLI::App app("Energy-based models, derived from their energy alone.",
               std::filesystem::path(argv[0]).filename());
  app.set_version_flag("--version", HARMONIUM_VERSION);
  app.require_subcommand(1);
  add_commands(app, arguments);
  try {
    auto words = expand_config({argv + 1, argv + argc}, app);
    if (words.empty()) words = {"--help"};
    if (!words.front().starts_with('-') && app.get_subcommand_no_throw(words.front()) == nullptr) {
      throw CLI::ValidationError(fmt::format("there is no command '{}'", words.front()));
    }
    std::ranges::reverse(words);  // as CLI11 takes them
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    return (ranks::rank() == 0 ? app.exit(error) : error.get_exit_code()) == 0 ? 0 : 2;
  }
  arguments.command = app.get_subcommands().front()->get_name();
  return std::nullopt;
}

}  // namespace harmonium::cli
