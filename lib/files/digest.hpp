#pragma once

#include <string>
#include <string_view>

namespace harmonium::detail {

/// In hexadecimal. `algorithm` is "MD5" or "SHA256".
std::string digest(std::string_view bytes, const char* algorithm);

}  // namespace harmonium::detail
