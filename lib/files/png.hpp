#pragma once

#include "files/bytes.hpp"

namespace harmonium::detail {

constexpr std::string_view png_magic = "\x89PNG";

/// The stored values, [1 or 3 channels, height, width]: bytes, or int32 for 16 bits. Transparent parts are
/// laid over white, with a warning.
Tensor parse_png(std::string_view bytes);
/// As ReadOptions::reader 1 has it: bytes, corrected to sRGB, over black.
Tensor parse_png_as_displayed(std::string_view bytes);
std::string format_png(const Tensor& picture);

}  // namespace harmonium::detail
