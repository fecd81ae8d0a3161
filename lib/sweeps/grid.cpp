#include "sweeps/grid.hpp"

#include <regex>

#include "files/bytes.hpp"
#include "files/digest.hpp"
#include "registry/registry.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

/// The flags of `train` that change which rows there are, and those that change what a row holds.
const Words row_keys{
    "data",         "validation", "labels",     "weights", "validation-labels", "validation-weights",
    "drop-missing", "transpose",  "skip-lines", "header",  "separator",         "decimal"};
const Words column_keys{"drop-columns", "preprocessed", "patches",   "dequantise", "dequantize",
                        "divide",       "binarise",     "binarize",  "spins",      "standardise",
                        "standardize",  "whiten",       "components"};

bool among(const Words& words, const std::string& word) { return std::ranges::count(words, word) > 0; }

std::string with_dashes(std::string key) {
  if (key.find('.') == std::string::npos) std::ranges::replace(key, '_', '-');
  return key;
}

template <typename T>
void require_distinct(const std::vector<T>& values, const std::string& key) {
  if (values.empty() || std::set(values.begin(), values.end()).size() < values.size())
    fail("'{}' is empty or repeats a value; list each value once", key);
}

}  // namespace

Grid::Grid(const SweepSpec& spec)
    : seeds(spec.seeds),
      search_seeds(spec.search_seeds > 0 ? spec.search_seeds : seeds.size()),
      select(spec.select),
      shared_(spec.run),
      shared_flags_(flags_of(spec.run)) {
  for (const auto& [key, values] : spec.grid) add_key(with_dashes(key), values);
  for (const auto& key : spec.compare) compared.push_back(with_dashes(key));
  for (const auto& name : spec.measures) measures.push_back({name, spec.measuring});
  require_distinct(seeds, "seeds");
  require_distinct(spec.measures, "measure");
  if (!compared.empty()) require_distinct(compared, "compare");
  validate();
}

void Grid::add_key(const std::string& key, const Words& values) {
  if (among(keys, key)) fail("[grid] has '{}' twice; list its values once", key);
  require_distinct(values, key);
  keys.push_back(key);
  std::vector<Setting> product;
  for (auto setting : settings) {
    for (const auto& value : values) {
      setting[key] = value;
      product.push_back(setting);
    }
  }
  settings = std::move(product);
}

void Grid::validate() const {
  if (search_seeds > seeds.size())
    fail("search-seeds is {}, but there are only {} seeds; list more", search_seeds, seeds.size());
  if (parse<double>(shared_.data.test))
    fail("'test' must be a source of data: a fraction would be trained on");
  for (const auto& key : compared) {
    if (!among(keys, key)) fail("'compare' names '{}', which is not in [grid]; choose from {}", key, keys);
  }
  const auto objectives = all_objective_names();
  Words names;
  for (const auto& measure : measures) {
    names.push_back(measure.name);
    if (measure.name != "loss" && !among(measuring_commands(), measure.name) &&
        !among(objectives, measure.name)) {
      fail("there is no measure '{}'; choose loss, loglik, classify, denoise, novelty or an objective's name",
           measure.name);
    }
  }
  if (!select.empty() && !among(names, select))
    fail("'select' names '{}', which is not in 'measure'; add it there", select);
  for (const auto& key : keys) {
    if (among(compared, key)) continue;
    const bool by_labels = select.empty() ? names == Words{"classify"} : select == "classify";
    if (among(row_keys, key) || (among(column_keys, key) && !by_labels))
      fail(
          "results under different '{0}' are on different scales, and cannot compete; add '{0}' to 'compare'",
          key);
    if (key.starts_with("objective") && (select.empty() ? among(names, "loss") : select == "loss"))
      fail(
          "losses under different '{0}' cannot be compared; add '{0}' to 'compare', or select by another "
          "measure",
          key);
  }
  for (const std::string key : {"out", "resume", "overwrite", "seed"}) {
    if (among(keys, key) || std::ranges::any_of(shared_flags_, [&](const auto& flag) {
          return flag.starts_with("--" + key + "=");
        }))
      fail("the sweep sets '{}' for each cell; remove it, and list any seeds in [sweep]", key);
  }
  for (const auto& setting : settings) {
    const auto run = run_of(setting, 0);
    if (run.data.source.empty()) fail("a run needs data; add the key 'data'");
  }
}

RunSpec Grid::run_of(const Setting& setting, uint64_t seed) const {
  std::vector<ConfigEntry> entries;
  for (const auto& [key, value] : setting) {
    const auto dot = key.find('.');
    entries.push_back(
        {dot == std::string::npos ? "train" : key.substr(0, dot), key.substr(dot + 1), {value}});
  }
  auto flags = shared_flags_;
  std::ranges::copy(run_flags_from(entries, measuring_commands()), std::back_inserter(flags));
  auto run = parse_run(flags);
  run.training.seed = seed;
  run.model.default_name = shared_.model.default_name;
  run.data.test = shared_.data.test;
  run.data.test_labels = shared_.data.test_labels;
  return run;
}

Words defining(const Words& flags) {
  auto run = parse_run(flags);
  run.threads = 0;
  run.model.device = ModelSpec().device;
  run.checkpoint_seconds = RunSpec().checkpoint_seconds;
  // A cell that names its objective gets Adam whether it asks or not.
  if (!run.objective.empty() && run.training.optimiser == "adam") run.training.optimiser.clear();
  // These are held as text.
  for (auto* text : {&run.data.validation, &run.data.preprocessing.binarise}) *text = plain_numbers(*text);
  for (auto* options : {&run.model.options, &run.objective_options}) {
    for (const auto& [name, text] : options->given()) options->set(name, plain_numbers(text));
  }
  return flags_of(run);
}

Setting data_part(Setting setting) {
  std::erase_if(setting, [](const auto& entry) {
    return !among(row_keys, entry.first) && !among(column_keys, entry.first);
  });
  return setting;
}

std::string cell_name(const Setting& setting, uint64_t seed) {
  std::string exact;
  for (const auto& [key, value] : setting) exact += fmt::format("{}={},", key, value);
  constexpr size_t longest = 160;
  auto name = std::regex_replace(exact, std::regex("[^-A-Za-z0-9_.,=+]"), "_").substr(0, longest);
  if (name != exact) name += digest(exact, "SHA256").substr(0, 8) + ",";
  return fmt::format("{}seed={}", name, seed);
}

}  // namespace harmonium::detail
