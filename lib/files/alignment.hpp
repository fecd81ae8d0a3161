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

/// FASTA, A2M, A3M or Stockholm.
bool is_alignment(std::string_view bytes);
AlignmentText parse_alignment(std::string_view bytes);

}  // namespace harmonium::detail
