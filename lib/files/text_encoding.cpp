#include "files/text_encoding.hpp"

#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <set>
#include <span>

#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

constexpr size_t piece_size = 1 << 16;

/// ICU knows Unicode by its structure. Its other guesses rest on the letter frequencies of prose, which a
/// table of numbers lacks.
std::string encoding_of(std::string_view sample) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
  ucsdet_setText(detector.getAlias(), sample.data(), static_cast<int32_t>(sample.size()), &status);
  int32_t count = 0;
  const auto* matches = ucsdet_detectAll(detector.getAlias(), &count, &status);
  std::set<std::string>
      likely;  // In order, so that UTF-16 comes before UTF-32, as which a column of digits can pass.
  for (const auto* match : std::span(matches, count)) {
    const std::string name = ucsdet_getName(match, &status);
    if (name.starts_with("UTF-") && ucsdet_getConfidence(match, &status) >= 30) likely.insert(name);
  }
  return likely.empty() ? "windows-1252" : *likely.begin();
}

}  // namespace

std::string decode_text(std::string_view bytes) {
  const size_t ascii =
      std::ranges::find_if(bytes, [](unsigned char byte) { return byte == 0 || byte >= 0x80; }) -
      bytes.begin();
  if (ascii == bytes.size()) return std::string(bytes);
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUConverterPointer converter(
      ucnv_open(encoding_of(bytes.substr(ascii / 4 * 4, piece_size)).c_str(), &status));
  std::string text;
  std::u16string units(2 * piece_size, 0);
  for (const char* next = bytes.begin(); next != bytes.end();) {
    const char* end = next + std::min<size_t>(piece_size, bytes.end() - next);
    auto* written = units.data();
    ucnv_toUnicode(converter.getAlias(), &written, written + units.size(), &next, end, nullptr,
                   static_cast<UBool>(end == bytes.end()), &status);
    if (U_FAILURE(status) != 0)
      fail("the text cannot be decoded ({}); save it as UTF-8", u_errorName(status));
    icu::UnicodeString(units.data(), static_cast<int32_t>(written - units.data())).toUTF8String(text);
  }
  return text.starts_with("\uFEFF") ? text.substr(3) : text;
}

}  // namespace harmonium::detail
