#pragma once

#include "files/bytes.hpp"

namespace harmonium::detail {

constexpr std::string_view png_magic = "\x89PNG";

/// Bytes, [1 or 3 channels, height, width]. Transparent parts are laid over black.
Tensor parse_png(std::string_view bytes);
std::string format_png(const Tensor& picture);

}  // namespace harmonium::detail
