#include "files/alignment.hpp"

#include <unordered_map>

#include "files/text_encoding.hpp"
#include "files/text_lines.hpp"

namespace harmonium::detail {
namespace {

constexpr std::string_view stockholm_magic = "# STOCKHOLM";

/// Searches end an A3M with a zero byte.
std::string as_lines(std::string_view bytes) {
  if (!bytes.empty() && bytes.find('\0') == bytes.size() - 1) bytes.remove_suffix(1);
  auto text = decode_text(bytes);
  std::ranges::replace(text, '\r', '\n');
  return text;
}

bool is_remark(std::string_view line) { return line.empty() || line.front() == '#' || line.front() == ';'; }

std::vector<Sequence> parse_fasta(std::string_view text) {
  std::vector<Sequence> sequences;
  for (const auto whole_line : split(text, '\n')) {
    const auto line = trim(whole_line);
    if (is_remark(line)) continue;
    if (line.front() == '>') {
      const auto words = fields_of(line.substr(1));
      sequences.push_back({std::string(words.empty() ? "" : words.front())});
      continue;
    }
    if (sequences.empty()) fail("letters come before the first name; begin each sequence with a line >NAME");
    for (const auto part : fields_of(line)) sequences.back().letters += part;
  }
  // HH-suite writes its annotations as if they were sequences.
  std::erase_if(sequences, [](const Sequence& one) {
    return one.name == "ss_pred" || one.name == "ss_conf" || one.name == "ss_dssp" || one.name == "sa_dssp";
  });
  for (auto& [name, letters] : sequences) {
    if (letters.ends_with('*')) letters.pop_back();
  }
  return sequences;
}

AlignmentText parse_stockholm(std::string_view text) {
  AlignmentText alignment;
  std::unordered_map<std::string_view, size_t> places;
  bool ended = false;
  for (const auto line : split(text, '\n')) {
    const auto fields = fields_of(line);
    if (fields.empty()) continue;
    if (ended) fail("the file holds more than one alignment; keep one, up to its line //");
    ended = fields.front() == "//";
    if (fields.size() == 3 && fields[0] == "#=GC" && fields[1] == "RF") alignment.marks += fields[2];
    if (ended || fields.front().starts_with('#')) continue;
    const auto [place, is_new] = places.emplace(fields.front(), places.size());
    if (is_new) alignment.sequences.push_back({std::string(fields.front())});
    for (size_t i = 1; i < fields.size(); ++i) alignment.sequences[place->second].letters += fields[i];
  }
  if (!ended) fail("the alignment does not end with a line //, so the file may be cut off; copy it again");
  return alignment;
}

}  // namespace

bool is_alignment(std::string_view bytes) {
  const auto start = bytes.substr(0, size_t{1} << 18U);
  if (start.find('>') == std::string_view::npos && start.find('#') == std::string_view::npos) return false;
  std::string text(start);
  // What follows looks only at ASCII, in whichever encoding it stands.
  std::erase_if(text, [](unsigned char byte) { return byte == 0 || byte >= 0x80; });
  std::ranges::replace(text, '\r', '\n');
  if (trim(text).starts_with(stockholm_magic)) return true;
  bool named = false;
  for (const auto whole_line : split(text, '\n')) {
    const auto line = trim(whole_line);
    if (is_remark(line)) continue;
    if (line.front() == '>') {
      named = true;
      continue;
    }
    // A table's first heading may begin with > too. Its next line then has separators, or is one number.
    constexpr size_t longest_number = 24;
    const bool numbers = line.find_first_not_of("0123456789+-.eE ") == std::string_view::npos &&
                         line.find_first_of("0123456789") != std::string_view::npos &&
                         fields_of(line).front().size() <= longest_number;
    return named && !numbers && line.find_first_of(",;\t") == std::string_view::npos;
  }
  return false;
}

AlignmentText parse_alignment(std::string_view bytes) {
  const auto text = as_lines(bytes);
  auto alignment =
      trim(text).starts_with(stockholm_magic) ? parse_stockholm(text) : AlignmentText{parse_fasta(text)};
  if (alignment.sequences.empty()) fail("the alignment holds no sequences");
  return alignment;
}

}  // namespace harmonium::detail
