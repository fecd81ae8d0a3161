#pragma once

#include "files/safetensors.hpp"
#include "harmonium/data.hpp"

namespace harmonium::detail {

/// What `save_table` writes.
std::string format_table(const Dataset& table);
/// Nothing for any other file.
std::optional<Dataset> parse_saved_table(std::string_view bytes);

}  // namespace harmonium::detail
