#pragma once

#include <map>

#include "arguments.hpp"
#include "config_file.hpp"

namespace harmonium::cli {

/// One number by which a trained model is judged.
struct Measure {
  std::string name;  ///< "loss", an objective's name, "loglik", "classify", "denoise" or "novelty"
  Words flags;       ///< From the table of the same name.

  bool is_command() const;
  bool higher_is_better() const { return name == "loglik" || name == "novelty"; }
  /// Changes with the flags, so that an old result is not taken for a new one.
  std::string key() const;
  /// The flags as its command reads them.
  Arguments arguments() const;
};

/// A value for each key of the grid.
using Setting = std::map<std::string, std::string>;

/// What a sweep's TOML file describes.
class Grid {
 public:
  /// Refuses a file that gives any setting flags that cannot be parsed.
  explicit Grid(const std::string& file);

  /// The flags of `train`, without those of the folder.
  Words train_flags(const Setting& setting, uint64_t seed) const;
  /// Those flags as `train` reads them, with the test data.
  Arguments train_arguments(const Setting& setting) const;

  std::vector<Setting> settings{{}};
  Words keys;
  Words compared;  ///< The keys that make the table's rows. The best values of the others are selected.
  std::vector<uint64_t> seeds{0};
  size_t search_seeds = 0;  ///< How many of the seeds every setting gets. Selected settings get all.
  std::vector<Measure> measures{{"loss", {}}};
  std::string select;  ///< The measure that selects for all; empty if each selects for itself.
  std::string test;
  std::string test_labels;

 private:
  void add_key(const std::string& key, const Words& values);
  void read_option(const ConfigEntry& entry);
  void validate() const;

  std::vector<ConfigEntry> fixed_;
};

/// The keys of a setting that change its data, and with them the meaning of its losses.
Setting data_part(Setting setting);

/// The name of a cell's folder.
std::string cell_name(const Setting& setting, uint64_t seed);

}  // namespace harmonium::cli
