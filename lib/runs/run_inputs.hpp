#pragma once

#include "runs/run_folder.hpp"

namespace harmonium::detail {

struct RunData {
  Settings checksums;  ///< Of the raw data.
  Preprocessing steps;
  Splits ready;
};
/// For a new model, whose units choose the steps of a named set.
RunData read_run_data(const RunSpec& run, const ModelSpec& model);
Options with_shape(Options options, const std::vector<int64_t>& shape);

/// The model, objective and preprocessed data that a run's spec describes.
struct RunInputs {
  explicit RunInputs(const RunSpec& run);
  RunInputs(const RunSpec& run, SavedModel model, const RunData& given);

  /// `options` are the training options with their defaults filled in.
  Settings settings(const RunSpec& run, const TrainOptions& options) const;

  SavedModel saved;
  Options objective_options;
  std::shared_ptr<Objective> objective;
  Dataset data;
  Dataset validation;

 private:
  void set_up(const RunSpec& run, const RunData& given);

  Settings checksums_;
  std::string target_;
  double target_weight_ = 0;
};

/// The raw splits as they were fed to the model that this run has saved.
Splits splits_of_run(const RunSpec& run, SavedModel saved, const Splits& raw);

/// The fields that say how a run read its data.
RunSpec reading_of(Settings settings);

}  // namespace harmonium::detail
