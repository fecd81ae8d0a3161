#pragma once

#include "harmonium/model_file.hpp"

namespace harmonium::detail {

/// Whether the file is a saved model, as opposed to bare arrays.
bool is_saved_model(const std::filesystem::path& path);

}  // namespace harmonium::detail
