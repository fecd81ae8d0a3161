#pragma once

#include "harmonium/model_file.hpp"
#include "harmonium/splits.hpp"

namespace harmonium {

/// Which model, and where and how it computes. Each field is the flag of the same name.
struct ModelSpec {
  std::string name{};          ///< As registered; the flag is --model.
  Options options{};           ///< For its constructor; the flag is --set.
  std::string params{};        ///< A run's folder, a saved model or bare arrays; for a run, its --init.
  std::string dtype{};         ///< "float32", "float64", or empty for the model's own.
  std::string device = "cpu";  ///< "cpu", "cuda" or "cuda:N"
  std::string path = "auto";   ///< Or "general", or "sampled".
  std::string default_name{};  ///< For where neither `name` nor `params` gives one.
  bool assume_smooth = false;  ///< Calls `Model::assume_smooth`.
  /// For a run from `params`: a model like that one, which gets its values and is trained in its place.
  std::shared_ptr<Model> instance{};
  double noise_level = 0;  ///< Calls `Model::set_level`, unless it is 0.
};

/// Bare arrays get `type_of_bare_arrays`, unless the spec has a dtype.
SavedModel open_model(const ModelSpec& spec, torch::ScalarType type_of_bare_arrays = torch::kDouble);

/// A model to explain or check. Without `params` it is a fresh one, whose open sizes are the defaults or, if
/// `small`, few enough to enumerate.
SavedModel trial_model(const ModelSpec& spec, bool small);

/// The splits after the model's saved steps. A model that has none first gets those of `spec`, fitted to the
/// training rows.
Splits prepare(SavedModel& saved, const DataSpec& spec, Splits raw, uint64_t seed = 0);
/// The same for `spec.source` alone.
Dataset load_for(SavedModel& saved, const DataSpec& spec, uint64_t seed = 0);

}  // namespace harmonium
