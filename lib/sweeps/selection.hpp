#pragma once

#include "harmonium/report.hpp"
#include "sweeps/data_stamp.hpp"
#include "sweeps/record.hpp"

namespace harmonium::detail {

/// The cells of a grid, as their folders stand when this is made.
class Cells {
 public:
  Cells(const Grid& grid, const DataStamps& stamps, const Path& folder);

  Path folder_of(const Setting& setting, uint64_t seed) const {
    return folders_.at(cell_name(setting, seed));
  }
  const CellRecord& record(const Setting& setting, uint64_t seed) const {
    return records_.at(cell_name(setting, seed));
  }

  /// One line of the results.
  struct Choice {
    Setting row;  ///< The compared keys' values.
    const Measure* measure;
    const Setting* best;  ///< Null if no setting has a validation value for each of the search's seeds.
  };
  /// For each row and measure, the setting with the best mean on the validation data.
  std::vector<Choice> choose() const;

  /// Over the seeds that have a value, with their number. The error is that of the seeds and of log Z.
  std::pair<Estimate, size_t> mean(const Setting& setting, const Measure& measure, const std::string& split,
                                   size_t seeds) const;

  std::vector<Selection> selections() const;
  ResultTable results() const;
  /// Every cell that was started.
  ResultTable listing() const;

 private:
  /// The root mean square over the cells that were annealed; 0 if none was.
  double error_of_log_z(const Setting& setting, const Measure& measure, size_t seeds) const;
  bool has_annealed() const;
  /// As `mean`, over all the seeds of a choice.
  std::pair<Estimate, size_t> mean(const Choice& choice, bool test) const;

  const Grid& grid_;
  const DataStamps& stamps_;
  // By `cell_name`.
  std::map<std::string, Path> folders_;
  std::map<std::string, CellRecord> records_;
};

}  // namespace harmonium::detail
