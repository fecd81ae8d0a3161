#include "files/text_encoding.hpp"

#include <iconv.h>

#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

using namespace std::string_view_literals;

std::optional<std::string> convert(std::string_view bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  std::string text;
  std::vector<char> piece(size_t{1} << 16U);
  auto* input = const_cast<char*>(bytes.data());  // iconv does not write to it
  size_t left = bytes.size();
  for (bool stuck = false; left > 0 && !stuck;) {
    auto* output = piece.data();
    size_t room = piece.size();
    stuck = iconv(converter, &input, &left, &output, &room) == static_cast<size_t>(-1) && errno != E2BIG;
    text.append(piece.data(), output);
  }
  iconv_close(converter);
  return left == 0 ? std::optional(std::move(text)) : std::nullopt;
}

const char* wide_encoding(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE\0\0"sv)) return "UTF-32LE";
  if (bytes.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32BE";
  if (bytes.starts_with("\xFF\xFE")) return "UTF-16LE";
  if (bytes.starts_with("\xFE\xFF")) return "UTF-16BE";
  // Without a byte-order mark, ASCII characters show as alternating zeros.
  if (bytes.size() >= 4 && bytes[0] != 0 && bytes[1] == 0 && bytes[2] != 0 && bytes[3] == 0)
    return "UTF-16LE";
  if (bytes.size() >= 4 && bytes[0] == 0 && bytes[1] != 0 && bytes[2] == 0 && bytes[3] != 0)
    return "UTF-16BE";
  return nullptr;
}

void simplify(std::string& text) {
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 10> replacements{
      {{"\r\r\n", "\n"},
       {"\r\n", "\n"},
       {"\r", "\n"},
       {"\x1A", ""},  // DOS's end of file
       {"\uFEFF", ""},
       {"\u200B", ""},
       {"\u00A0", " "},
       {"\u202F", " "},
       {"\u2009", " "},
       {"\u2212", "-"}}};
  size_t kept = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const bool plain = rest.front() >= ' ' && static_cast<unsigned char>(rest.front()) < 0x80;
    const auto* found =
        plain ? replacements.end() : std::ranges::find_if(replacements, [&](const auto& pair) {
          return rest.starts_with(pair.first);
        });
    const bool replaces = found != replacements.end();
    for (const char letter : replaces ? found->second : rest.substr(0, 1)) text[kept++] = letter;
    rest.remove_prefix(replaces ? found->first.size() : 1);
  }
  text.resize(kept);
}

}  // namespace

std::string decode_text(std::string_view bytes) {
  std::optional<std::string> text;
  if (const auto* wide = wide_encoding(bytes)) {
    text = convert(bytes, wide);
  } else if (std::ranges::all_of(bytes, [](unsigned char letter) { return letter < 0x80; })) {
    text = std::string(bytes);
  } else {
    for (const auto* encoding : {"UTF-8", "CP1252", "ISO-8859-1"}) {
      if (!text) text = convert(bytes, encoding);
    }
  }
  if (!text || text->find('\0') != std::string::npos) {
    fail(
        "this is not a text table, nor a whole .npy, .npz, .mat, .safetensors, IDX, CIFAR-10 or PNG file; "
        "save it as one of those");
  }
  simplify(*text);
  return std::move(*text);
}

}  // namespace harmonium::detail
