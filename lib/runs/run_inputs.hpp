#pragma once

#include "runs/run_folder.hpp"

namespace harmonium::detail {

/// The model, objective and preprocessed data that a run's spec describes.
struct RunInputs {
  explicit RunInputs(const RunSpec& run);

  /// `options` are the training options with their defaults filled in.
  Settings settings(const RunSpec& run, const TrainOptions& options) const;

  SavedModel saved;
  Options objective_options;
  std::shared_ptr<Objective> objective;
  Dataset data;
  Dataset validation;

 private:
  Settings checksums_;
};

/// The raw splits as they were fed to the model that this run has saved.
Splits splits_of_run(const RunSpec& run, SavedModel saved, const Splits& raw);

/// The fields that say how a run read its data.
RunSpec reading_of(Settings settings);

}  // namespace harmonium::detail
