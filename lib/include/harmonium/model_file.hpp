#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "harmonium/model.hpp"
#include "harmonium/preprocessing.hpp"

namespace harmonium {

/// A model with what is needed to rebuild it and to feed it.
struct SavedModel {
  std::string name;               ///< As registered.
  Options options;                ///< The object that the model was constructed from.
  std::shared_ptr<Model> model;   ///< With its parameters.
  Preprocessing preprocessing{};  ///< From raw data to the model's input.
  /// The deviation of the noise that was added to the preprocessed data in training, as `dsm` does.
  double training_noise = 0;
};

/// Writes a safetensors file, atomically.
void save_model(const std::filesystem::path& file, const SavedModel& saved);

/// From a saved model or a run's folder. The model's name must be registered. Never runs code from the file.
SavedModel load_model(const std::filesystem::path& path);

/// From a .safetensors, .npz or .mat file whose arrays carry the parameters' names, in float64. Sizes that
/// `options` leaves out are inferred from the arrays.
SavedModel load_parameters(const std::filesystem::path& file, const std::string& name,
                           const Options& options = {});

}  // namespace harmonium
