#pragma once

#include "runs/auto_defaults.hpp"
#include "runs/flags.hpp"
#include "runs/run_folder.hpp"

namespace harmonium::detail {

struct RunData {
  Settings checksums;  ///< Of the raw data.
  Preprocessing steps;
  Splits ready;
  std::string held_out{};  ///< What --validation would be for the rows that the run has held out by itself.
};
/// For a new model, whose units choose the steps of a named set.
RunData read_run_data(const RunSpec& run, const ModelSpec& model, const AutoDefaults& auto_defaults = {});
Options with_shape(Options options, const std::vector<int64_t>& shape);

/// The model, objective and preprocessed data that a run's spec describes.
struct RunInputs {
  /// `resumed` are the saved settings of a run that goes on.
  RunInputs(const RunSpec& run, const AutoDefaults& open, const Settings& resumed = {});
  RunInputs(const RunSpec& run, SavedModel model, const RunData& given);

  /// `options` are the training options with their defaults filled in.
  Settings settings(const TrainOptions& options) const;

  RunSpec spec;  ///< With what the run has chosen.
  AutoDefaults auto_defaults;
  SavedModel saved;
  std::shared_ptr<Objective> objective;
  Dataset data;
  Dataset validation;
  std::optional<int64_t> target_column;

 private:
  void set_up(const RunData& given, const Settings& resumed = {});

  Settings checksums_;
  std::string target_;
  double target_weight_ = 0;
};

/// The raw splits as they were fed to the model that this run has saved.
Splits splits_of_run(const RunSpec& run, SavedModel saved, const Splits& raw);

}  // namespace harmonium::detail
