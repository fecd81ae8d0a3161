#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace harmonium::detail {

struct Sequence {
  std::string name;
  std::string letters{};  ///< As written, without blanks.
};

struct AlignmentText {
  std::vector<Sequence> sequences;
  std::string marks{};  ///< Stockholm's #=GC RF, which has a dot for each column of insertions.
};

/// Whether text begins as FASTA, A2M, A3M or Stockholm does.
bool is_alignment(std::string_view start);
/// Whether it is a sequence on each line, with no names. Unless that is `expected`, the lines must be
/// capitals and gaps, and too long to be words.
bool is_bare_alignment(std::string_view start, bool expected);
/// A bare alignment's sequences are named by their numbers, from 1.
AlignmentText parse_alignment(std::string_view bytes);

}  // namespace harmonium::detail
