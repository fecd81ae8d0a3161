#include "applications/proteins/alignment_text.hpp"

#include <unordered_map>

#include "files/text_encoding.hpp"
#include "files/text_lines.hpp"

namespace harmonium::detail {
namespace {

constexpr std::string_view stockholm_magic = "# STOCKHOLM";

/// Searches end each A3M with a zero byte, also where several are joined.
std::string as_lines(std::string text) {
  std::ranges::replace_if(text, [](char letter) { return letter == '\r' || letter == '\0'; }, '\n');
  return text;
}

bool is_remark(std::string_view line) { return line.empty() || line.front() == '#' || line.front() == ';'; }

std::vector<Sequence> parse_fasta(std::string_view text) {
  std::vector<Sequence> sequences;
  const bool bare = text.find('>') == std::string_view::npos;
  for (const auto whole_line : split(text, '\n')) {
    const auto line = trim(whole_line);
    if (is_remark(line)) continue;
    if (bare) sequences.push_back({std::to_string(sequences.size() + 1)});
    if (line.front() == '>') {
      const auto words = fields_of(line.substr(1));
      sequences.push_back({std::string(words.empty() ? "" : words.front())});
      continue;
    }
    if (sequences.empty()) fail("letters come before the first name; begin each sequence with a line >NAME");
    for (const auto part : fields_of(line)) sequences.back().letters += part;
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

bool is_bare_alignment(std::string_view start, bool expected) {
  const auto text = as_lines(std::string(start));
  auto lines = split(text, '\n');
  std::erase_if(lines, [](std::string_view line) { return trim(line).empty(); });
  constexpr size_t longer_than_words = 10;
  if (lines.size() < 2) return false;
  lines.pop_back();  // It may be cut off.
  return std::ranges::all_of(lines, [&](std::string_view line) {
    line = trim(line);
    return expected ? line.find_first_of(",;\t ") == std::string_view::npos && !parse<double>(line)
                    : line.size() == trim(lines.front()).size() && line.size() >= longer_than_words &&
                          line.find_first_not_of("-ABCDEFGHIJKLMNOPQRSTUVWXYZ") == std::string_view::npos;
  });
}

bool is_alignment(std::string_view start) {
  const auto text = as_lines(std::string(start));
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
  const auto text = as_lines(decode_text(bytes));
  auto alignment =
      trim(text).starts_with(stockholm_magic) ? parse_stockholm(text) : AlignmentText{parse_fasta(text)};
  if (alignment.sequences.empty()) fail("the alignment holds no sequences");
  return alignment;
}

}  // namespace harmonium::detail
