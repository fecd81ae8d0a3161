#pragma once

#include "data/tables/spelling.hpp"
#include "harmonium/data.hpp"

namespace harmonium::detail {

struct SpelledData {
  Dataset data;
  /// These two are for a text table alone. `places` is like `data`, with each cell's place in
  /// `spelling.cells`.
  std::optional<Spelling> spelling{};
  Dataset places{};
};
/// As `load_data`, with every row kept.
SpelledData load_with_spelling(const std::string& source, ReadOptions options);

}  // namespace harmonium::detail
