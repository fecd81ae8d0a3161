#pragma once

#include "files/safetensors.hpp"
#include "harmonium/data.hpp"

namespace harmonium::detail {

/// What `save_table` writes.
std::string format_table(const Dataset& table);

}  // namespace harmonium::detail
