#pragma once

#include <string>
#include <string_view>

namespace harmonium::detail {

/// Text in UTF-8, UTF-16, UTF-32 or Windows-1252 as UTF-8, with "\n" for every line end, and plain spaces and
/// minus signs for typographic ones. Refuses bytes that are not text.
std::string decode_text(std::string_view bytes);

}  // namespace harmonium::detail
