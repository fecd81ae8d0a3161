#pragma once

#include <string>
#include <string_view>

namespace harmonium::detail {

/// Text as UTF-8, without a byte-order mark. Such a mark names the encoding. Without one, text that is not
/// UTF-8 is Windows-1252.
std::string decode_text(std::string_view bytes);

/// In Unicode's composed form, so that both spellings of é are the same bytes.
std::string composed(std::string_view text);
std::string case_folded(std::string_view text);

}  // namespace harmonium::detail
