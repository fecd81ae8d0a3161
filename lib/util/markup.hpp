#pragma once

#include <string>
#include <string_view>

namespace harmonium::detail {

/// Text as it must be written inside HTML or SVG.
inline std::string escape_markup(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    const bool special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    escaped += special ? "&#" + std::to_string(letter) + ";"
                       : std::string(1, static_cast<unsigned char>(letter) < ' ' ? ' ' : letter);
  }
  return escaped;
}

}  // namespace harmonium::detail
