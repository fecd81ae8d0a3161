#pragma once

#include <string>
#include <string_view>

namespace harmonium::detail {

/// Text in UTF-8, UTF-16, UTF-32 or Windows-1252 as UTF-8, without a byte-order mark.
std::string decode_text(std::string_view bytes);

}  // namespace harmonium::detail
