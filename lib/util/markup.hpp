#pragma once

#include <iomanip>
#include <sstream>
#include <string>
#include <string_view>

#include "util/text.hpp"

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

/// As a cell that a spreadsheet shows as text, and never runs as a formula.
inline std::string csv_text(const std::string& text, char separator = ',') {
  // A negative price or share is no formula.
  const bool amount = text.size() > 1 && text.front() == '-' &&
                      text.find_first_not_of("0123456789.,' %$€£¥", 1) == std::string::npos;
  const bool formula =
      !amount && !text.empty() && std::string_view("=+-@\t\r").find(text.front()) != std::string_view::npos;
  const bool would_vanish =
      text.starts_with('#') || text.starts_with('%') || text == "." || (!text.empty() && is_missing(text));
  if (!formula && !would_vanish && text.find_first_of({separator, '"', '\n', '\r'}) == std::string::npos)
    return text;
  return (std::ostringstream() << std::quoted(formula ? "'" + text : text, '"', '"')).str();
}

}  // namespace harmonium::detail
