#pragma once

#include "runs/flags.hpp"
#include "sweeps/measure.hpp"

namespace harmonium::detail {

/// A value for each key of the grid.
using Setting = std::map<std::string, std::string>;

/// A sweep's spec, checked and spelled out.
class Grid {
 public:
  /// Refuses a spec that gives any setting a run that is not valid.
  explicit Grid(const SweepSpec& spec);

  /// Without its folder.
  RunSpec run_of(const Setting& setting, uint64_t seed) const;

  std::vector<Setting> settings{{}};
  Words keys;
  Words compared;
  std::vector<uint64_t> seeds;
  size_t search_seeds;
  std::vector<Measure> measures;
  std::string select;

 private:
  void add_key(const std::string& key, const Words& values);
  void validate() const;

  RunSpec shared_;
  Words shared_flags_;
};

/// The keys of a setting that change its data, and with them the meaning of its losses.
Setting data_part(Setting setting);

/// The name of a new cell's folder.
std::string cell_name(const Setting& setting, uint64_t seed);

/// Of these flags of `train`, those that decide what a cell learns, in one spelling.
Words defining(const Words& flags);

}  // namespace harmonium::detail
