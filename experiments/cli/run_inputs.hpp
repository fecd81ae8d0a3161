#pragma once

#include "arguments.hpp"
#include "run_folder.hpp"

namespace harmonium::cli {

/// The model, objective and preprocessed data that `train`'s flags describe.
struct RunInputs {
  explicit RunInputs(const Arguments& arguments);

  /// `options` are the training options with their defaults filled in.
  Settings settings(const Arguments& arguments, const TrainOptions& options) const;

  SavedModel saved;
  Options objective_options;
  std::shared_ptr<Objective> objective;
  Dataset data;
  Dataset validation;

 private:
  Settings checksums_;
};

}  // namespace harmonium::cli
