#pragma once

#include "report/table.hpp"
#include "sweep/data_stamp.hpp"
#include "sweep/record.hpp"

namespace harmonium::cli {

/// The cells of a grid, as their folders stand when this is made.
class Cells {
 public:
  Cells(const Grid& grid, const DataStamps& stamps, detail::Path folder);

  detail::Path folder_of(const Setting& setting, uint64_t seed) const {
    return folder_ / "cells" / cell_name(setting, seed);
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

  /// Over the seeds that have a value, with their number.
  std::pair<Estimate, size_t> mean(const Setting& setting, const Measure& measure, const std::string& split,
                                   size_t seeds) const;

  detail::ResultTable results() const;
  /// Every cell that was started.
  detail::ResultTable listing() const;

 private:
  const Grid& grid_;
  const DataStamps& stamps_;
  detail::Path folder_;
  std::map<std::string, CellRecord> records_;
};

}  // namespace harmonium::cli
