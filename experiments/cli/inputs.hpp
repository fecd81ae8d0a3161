#pragma once

#include "arguments.hpp"
#include "harmonium/model_file.hpp"
#include "splits.hpp"

// Models and data as the flags describe them.
namespace harmonium::cli {

/// --model, or the program's own model.
std::string model_name(const Arguments& arguments);

/// A fresh model. Refuses one that could not be trained in this machine's memory.
SavedModel new_model(const Arguments& arguments, const Options& options);

/// From --params. Without --dtype it keeps a saved model's type, and bare arrays get `type_of_bare_arrays`.
SavedModel open_model(const Arguments& arguments, torch::ScalarType type_of_bare_arrays = torch::kDouble);

/// The preprocessing that the flags ask for; without any, what suits a named set and these visible units.
Preprocessing fit_preprocessing(const Arguments& arguments, const Dataset& raw, const Layer& visible);

/// Gives `saved` the preprocessing that `raw` needs, if it has none, and returns the preprocessed data.
Dataset preprocess_for(SavedModel& saved, const Arguments& arguments, const Dataset& raw);

/// The same for all parts, with any new steps fitted to the training rows.
Splits preprocess_for(SavedModel& saved, const Arguments& arguments, Splits raw);

void require_extension(const std::string& flag, const std::string& file,
                       const std::vector<std::string>& extensions);

}  // namespace harmonium::cli
