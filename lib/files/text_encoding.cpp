#include "files/text_encoding.hpp"

#include <unicode/normalizer2.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>
#include <unicode/ustring.h>

#include <algorithm>

#include "util/fail.hpp"

namespace harmonium::detail {

std::string decode_text(std::string_view bytes) {
  if (std::ranges::all_of(bytes, [](unsigned char byte) { return byte < 0x80; })) return std::string(bytes);
  if (bytes.size() > size_t{1} << 30U)
    fail("text beyond ASCII is limited to 1 GB; split the file, or save it as .npy");
  const auto size = static_cast<int32_t>(bytes.size());
  const char* start = &bytes.front();
  UErrorCode status = U_ZERO_ERROR;
  int32_t mark = 0;
  const char* encoding = ucnv_detectUnicodeSignature(start, size, &mark, &status);
  if (encoding == nullptr) {
    u_strFromUTF8(nullptr, 0, nullptr, start, size, &status);
    encoding = status == U_INVALID_CHAR_FOUND ? "windows-1252" : "UTF-8";
  }
  std::string text;
  return icu::UnicodeString(start + mark, size - mark, encoding).toUTF8String(text);
}

std::string composed(std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  std::string result;
  return icu::Normalizer2::getNFCInstance(status)
      ->normalize(icu::UnicodeString::fromUTF8(text), status)
      .toUTF8String(result);
}

std::string case_folded(std::string_view text) {
  std::string result;
  return icu::UnicodeString::fromUTF8(text).foldCase().toUTF8String(result);
}

}  // namespace harmonium::detail
