#pragma once

#include <functional>

#include "files/bytes.hpp"

namespace harmonium::detail {

/// The named arrays of a file. Each is decoded when called, and refuses then if it is not real and numeric.
using Arrays = std::map<std::string, std::function<Tensor()>>;

/// From a .npz, .mat or .safetensors file; nothing if the content is none of them.
std::optional<Arrays> read_arrays(const Path& path, std::string_view bytes);

}  // namespace harmonium::detail
