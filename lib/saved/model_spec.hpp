#pragma once

#include "harmonium/model_spec.hpp"

namespace harmonium::detail {

/// The spec's name, or else its default.
std::string model_name(const ModelSpec& spec);

/// A fresh model. Refuses one that could not be trained in this machine's memory.
SavedModel new_model(const ModelSpec& spec, const Options& options);

/// Ranks on one machine take its GPUs in turn. Refuses a device that is not there.
torch::Device chosen_device(const std::string& name);

/// Gives `spec.instance` the saved model's values and its place.
void move_into_instance(SavedModel& saved, const ModelSpec& spec);

}  // namespace harmonium::detail
