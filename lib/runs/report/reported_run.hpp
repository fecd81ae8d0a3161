#pragma once

#include "data/splits.hpp"
#include "derive/costs.hpp"
#include "harmonium/run_report.hpp"
#include "runs/run_folder.hpp"

namespace harmonium::detail {

/// A run's folder, with the data that it was trained on and rows to measure it on, all preprocessed.
struct ReportedRun {
  ReportedRun(const std::string& folder, const ReportSpec& spec, size_t position);

  /// A table's mixture has an exact likelihood, and far too many states for the theorem's terms.
  bool is_mixture_of_table() const;
  Model& model() const { return *saved.model; }
  /// A column of metrics.csv; empty if there is none.
  std::vector<double> curve(const std::string& column) const {
    return curves.contains(column) ? curves.at(column) : std::vector<double>();
  }

  /// The first rows to measure: `most`, or fewer if finding the quantity `passes` times for each would be
  /// slow.
  Dataset affordable_rows(Quantity quantity, double passes, int64_t most) const;
  /// Refuses a run that only taught its chains to make samples.
  void require_density() const;
  /// Refuses, with `remedy`, work that finds the score of this many rows and would take many minutes.
  void require_time_for_scores(double rows, const std::string& remedy) const;
  /// As `draw_samples` gives them. The costlier HMC and single-site chains make a tenth of the `steps`.
  Tensor samples(int64_t count, int64_t steps, uint64_t seed) const;

  std::string name;
  size_t index;
  SavedModel saved;
  Settings settings;
  std::map<std::string, std::vector<double>> curves;
  Splits data;
  Tensor observed;        ///< The rows to measure, with the holes that `data` has had filled by draws.
  std::string data_note;  ///< Which rows are measured, or why there are none.
  bool measures_training_rows = false;
  /// If the model takes pictures: the middles of a few raw ones, from the same source as those rows.
  std::vector<Tensor> pictures;

 private:
  double seconds_for_a_row(Quantity quantity) const;
  void keep_pictures(const Dataset& raw);
  void read_data(const std::string& folder, const ReportSpec& spec);
};

}  // namespace harmonium::detail
