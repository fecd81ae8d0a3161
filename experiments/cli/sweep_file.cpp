#include "harmonium/sweep_file.hpp"

#include "arguments.hpp"
#include "files/bytes.hpp"
#include "sweeps/grid.hpp"
#include "util/text.hpp"

namespace harmonium {
namespace {

using detail::ConfigEntry;
using detail::fail;
using detail::Words;

void read_sweep_key(const ConfigEntry& entry, SweepSpec& spec) {
  auto key = entry.key;
  std::ranges::replace(key, '_', '-');
  const auto& values = entry.values;
  const auto only = [&] {
    if (values.size() != 1) fail("'{}' in [sweep] takes one value, not a list", key);
    return values.front();
  };
  const auto whole_number = [&](const std::string& text) {
    const auto number = detail::parse<uint64_t>(text);
    if (!number) fail("'{}' takes whole numbers, not '{}'", key, text);
    return *number;
  };
  const std::map<std::string, std::string*> texts{
      {"select", &spec.select}, {"test", &spec.run.data.test}, {"test-labels", &spec.run.data.test_labels}};
  if (key == "seeds") {
    spec.seeds.clear();
    std::ranges::transform(values, std::back_inserter(spec.seeds), whole_number);
  } else if (key == "search-seeds") {
    spec.search_seeds = whole_number(only());
  } else if (key == "compare") {
    std::ranges::copy(values, std::back_inserter(spec.compare));
  } else if (key == "measure") {
    spec.measures = values;
  } else if (texts.contains(key)) {
    *texts.at(key) = only();
  } else {
    fail(
        "[sweep] has no key '{}'; it has seeds, search-seeds, compare, measure, select, test and test-labels",
        entry.key);
  }
}

/// Those of a measuring command's flags that a sweep reads, from the top of the file and the command's table.
cli::Arguments measuring_flags(const std::string& command, const Words& keys, const SweepSpec& spec,
                               const std::vector<ConfigEntry>& entries) {
  if (std::ranges::count(spec.measures, command) == 0) return {};
  Words words{command, "--data=-"};
  for (const auto& entry : entries) {
    const bool known = std::ranges::count(keys, entry.key) > 0;
    if (entry.table != command && !(entry.table.empty() && known)) continue;
    if (!known)
      fail("a sweep does not read '{}' in [{}]; it reads {}", entry.key, command, fmt::join(keys, ", "));
    if (entry.values.empty() || entry.values.front().empty())
      fail("'{}' is empty; give it a value", entry.key);
    words.push_back(fmt::format("--{}={}", entry.key, fmt::join(entry.values, ",")));
  }
  return cli::parse_words(words);
}

}  // namespace

SweepSpec read_sweep(const std::filesystem::path& file) {
  const auto text = detail::read_file(file);
  return detail::naming_file(file, [&] {
    SweepSpec spec;
    std::vector<ConfigEntry> fixed, own;
    for (const auto& entry : detail::parse_config(text)) {
      const auto path = entry.table + "." + entry.key;
      if (path.starts_with("grid.")) {
        spec.grid.emplace_back(path.substr(5), entry.values);
      } else {
        (entry.table == "sweep" ? own : fixed).push_back(entry);
      }
    }
    spec.run = detail::parse_run(cli::flags_for("train", fixed));
    for (const auto& entry : own) read_sweep_key(entry, spec);
    spec.measuring = {measuring_flags("loglik", {"method", "chains", "temperatures"}, spec, fixed).likelihood,
                      measuring_flags("classify", {"classifier", "penalties"}, spec, fixed).classifier,
                      measuring_flags("denoise", {"levels"}, spec, fixed).noise.levels.back(),
                      measuring_flags("novelty", {"levels"}, spec, fixed).noise.levels.back()};
    const detail::Grid checked(spec);
    return spec;
  });
}

}  // namespace harmonium
