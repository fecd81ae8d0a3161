#pragma once

#include "inputs.hpp"
#include "run_folder.hpp"
#include "splits.hpp"

namespace harmonium::cli {

/// A run's folder, with the data that it was trained on and rows to measure it on, all preprocessed.
struct ReportedRun {
  ReportedRun(const std::string& folder, const Arguments& arguments, size_t position);

  Model& model() const { return *saved.model; }
  /// A column of metrics.csv; empty if there is none.
  std::vector<double> curve(const std::string& column) const { return curve_of(metrics, column); }

  std::string name;
  size_t index;
  SavedModel saved;
  Settings settings;
  Dataset metrics;
  Splits data;
  std::string data_note;  ///< Which rows are measured, or why there are none.
  /// If the model takes pictures: the middles of a few raw ones, from the same source as those rows.
  std::vector<Tensor> pictures;

 private:
  void keep_pictures(const Dataset& raw);
  void read_data(const std::string& folder, const Arguments& arguments);
};

}  // namespace harmonium::cli
