#include "sweep/grid.hpp"

#include <regex>

#include "files/bytes.hpp"
#include "files/digest.hpp"
#include "model/registry.hpp"
#include "util/text.hpp"

namespace harmonium::cli {
namespace {

using detail::fail;

/// The commands that measure, with the flags of theirs that a sweep reads.
const std::map<std::string, Words> measuring_flags{{"loglik", {"method", "chains", "temperatures"}},
                                                   {"classify", {"classifier", "penalties"}},
                                                   {"denoise", {"levels"}},
                                                   {"novelty", {"levels"}}};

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

void require_distinct(const Words& values, const std::string& key) {
  if (values.empty() || values.front().empty() ||
      std::set(values.begin(), values.end()).size() < values.size())
    fail("'{}' is empty or repeats a value; list each value once", key);
}

uint64_t whole_number(const std::string& text, const std::string& key) {
  const auto number = detail::parse<uint64_t>(text);
  if (!number) fail("'{}' takes whole numbers, not '{}'", key, text);
  return *number;
}

}  // namespace

bool Measure::is_command() const { return measuring_flags.contains(name); }
std::string Measure::key() const {
  return flags.empty() ? name : fmt::format("{} {}", name, fmt::join(flags, " "));
}

Arguments Measure::arguments() const { return parse_words({name, "--data=-"}, flags); }

Grid::Grid(const std::string& file) {
  const auto text = detail::read_file(file);
  detail::naming_file(file, [&] {
    for (const auto& entry : parse_config(text)) {
      const auto path = entry.table + "." + entry.key;
      if (path.starts_with("grid.")) {
        add_key(with_dashes(path.substr(5)), entry.values);
      } else if (entry.table == "sweep") {
        read_option(entry);
      } else {
        fixed_.push_back(entry);
      }
    }
    if (search_seeds == 0) search_seeds = seeds.size();
    for (auto& measure : measures) {
      for (const auto& entry : fixed_) {
        if (!measure.is_command()) continue;
        const bool shared = entry.table.empty() && among(measuring_flags.at(measure.name), entry.key);
        if (!shared && entry.table != measure.name) continue;
        if (!among(measuring_flags.at(measure.name), entry.key))
          fail("a sweep does not read '{}' in [{}]; it reads {}", entry.key, entry.table,
               fmt::join(measuring_flags.at(measure.name), ", "));
        measure.flags.push_back(fmt::format("--{}={}", entry.key, fmt::join(entry.values, ",")));
      }
    }
    validate();
  });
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

void Grid::read_option(const ConfigEntry& entry) {
  const auto key = with_dashes(entry.key);
  const auto& values = entry.values;
  require_distinct(values, key);
  if (values.size() > 1 && !among({"seeds", "compare", "measure"}, key))
    fail("'{}' in [sweep] takes one value, not a list", key);
  if (key == "seeds") {
    seeds.clear();
    for (const auto& value : values) seeds.push_back(whole_number(value, key));
  } else if (key == "search-seeds") {
    search_seeds = whole_number(values.front(), key);
  } else if (key == "compare") {
    for (const auto& value : values) compared.push_back(with_dashes(value));
  } else if (key == "measure") {
    measures.clear();
    for (const auto& value : values) measures.push_back({value, {}});
  } else if (key == "select") {
    select = values.front();
  } else if (key == "test") {
    test = values.front();
  } else if (key == "test-labels") {
    test_labels = values.front();
  } else {
    fail(
        "[sweep] has no key '{}'; it has seeds, search-seeds, compare, measure, select, test and test-labels",
        entry.key);
  }
}

void Grid::validate() const {
  if (search_seeds > seeds.size())
    fail("search-seeds is {}, but there are only {} seeds; list more", search_seeds, seeds.size());
  if (detail::parse<double>(test)) fail("'test' must be a source of data: a fraction would be trained on");
  for (const auto& key : compared) {
    if (!among(keys, key)) fail("'compare' names '{}', which is not in [grid]; choose from {}", key, keys);
  }
  const auto objectives = detail::all_objective_names();
  Words names;
  for (const auto& measure : measures) {
    names.push_back(measure.name);
    if (measure.is_command()) {
      measure.arguments();
    } else if (measure.name != "loss" && !among(objectives, measure.name)) {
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
  for (const auto& setting : settings) {
    const auto words = train_flags(setting, 0);
    for (const std::string flag : {"--out", "--resume", "--overwrite", "--seed", "--config"}) {
      if (std::any_of(words.begin(), words.end() - 1,
                      [&](const std::string& word) { return word.starts_with(flag); }))
        fail("the sweep sets '{}' for each cell; remove it, and list any seeds in [sweep]", flag.substr(2));
    }
    train_arguments(setting);
  }
}

Words Grid::train_flags(const Setting& setting, uint64_t seed) const {
  auto entries = fixed_;
  for (const auto& [key, value] : setting) {
    const auto dot = key.find('.');
    entries.push_back(
        {dot == std::string::npos ? "train" : key.substr(0, dot), key.substr(dot + 1), {value}});
  }
  auto flags = flags_for("train", entries);
  flags.push_back(fmt::format("--seed={}", seed));
  return flags;
}

Arguments Grid::train_arguments(const Setting& setting) const {
  auto run = parse_words({"train", "--out=-"}, train_flags(setting, 0));
  run.test = test;
  run.test_labels = test_labels;
  return run;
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
  if (name != exact) name += detail::digest(exact, "SHA256").substr(0, 8) + ",";
  return fmt::format("{}seed={}", name, seed);
}

}  // namespace harmonium::cli
