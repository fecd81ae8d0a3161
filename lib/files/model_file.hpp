#pragma once

#include "harmonium/model_file.hpp"

namespace harmonium::detail {

/// Copies `arrays` into the module's parameters and buffers. Refuses a missing one or a wrong shape.
void load_state(const torch::nn::Module& module, const NamedTensors& arrays, const std::string& prefix = "");

/// Whether the file is a saved model, as opposed to bare arrays.
bool is_saved_model(const std::filesystem::path& path);

}  // namespace harmonium::detail
