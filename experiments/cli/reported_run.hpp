#pragma once

#include "derive/costs.hpp"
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

  /// The first rows to measure: `most`, or fewer if finding the quantity `passes` times for each would be
  /// slow.
  Dataset affordable_rows(detail::Quantity quantity, double passes, int64_t most) const;
  /// Refuses, with `remedy`, work that finds the score of this many rows and would take many minutes.
  void require_time_for_scores(double rows, const std::string& remedy) const;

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
  double seconds_for_a_row(detail::Quantity quantity) const;
  void keep_pictures(const Dataset& raw);
  void read_data(const std::string& folder, const Arguments& arguments);
};

}  // namespace harmonium::cli
