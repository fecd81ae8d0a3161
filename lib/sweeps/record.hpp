#pragma once

#include "files/bytes.hpp"
#include "runs/flags.hpp"

namespace harmonium::detail {

/// What is known of one cell of a sweep: its folder's cell.json.
struct CellRecord {
  Words flags;       ///< Of `train`.
  std::string data;  ///< `DataStamp::training`
  bool trained = false;
  std::string diverged;  ///< How, if it did.
  double seconds = 0;    ///< Spent on updates.
  /// By the rows measured, then by the measure's key.
  std::map<std::string, std::map<std::string, double>> values;
  /// By the measure's key: the standard error of log Z, which the values of all splits share.
  std::map<std::string, double> errors{};

  /// An empty record if there is none yet.
  static CellRecord read(const Path& folder);
  void write(const Path& folder) const;
  bool has(const std::string& split, const std::string& key) const {
    return values.contains(split) && values.at(split).contains(key);
  }
  double error(const std::string& key) const { return errors.contains(key) ? errors.at(key) : 0; }
  /// NaN if it is not known.
  double value(const std::string& split, const std::string& key) const {
    return has(split, key) ? values.at(split).at(key) : NAN;
  }
};

}  // namespace harmonium::detail
