#pragma once

#include "sweeps/grid.hpp"

namespace harmonium::detail {

/// Checksums by which results are tied to the values and labels that they came from.
struct DataStamp {
  std::string training;    ///< With the validation data.
  std::string test_split;  ///< What results on the test data are filed under; empty if there are none.
};

/// Reads each of a grid's sources of data once. Refuses data that a sweep cannot use.
class DataStamps {
 public:
  /// A sweep that has cells in `folder` goes on reading files as they did.
  DataStamps(const Grid& grid, const std::filesystem::path& folder);
  int reader() const { return reader_; }
  const DataStamp& of(const Setting& setting) const { return stamps_.at(data_part(setting)); }

 private:
  int reader_ = ReadOptions().reader;
  std::map<Setting, DataStamp> stamps_;
};

}  // namespace harmonium::detail
