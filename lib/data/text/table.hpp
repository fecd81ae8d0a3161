#pragma once

#include "data/text/spelling.hpp"
#include "harmonium/data.hpp"

namespace harmonium::detail {

struct Table {
  Tensor values;  ///< float64. Missing cells are NaN, and words are numbered in sorted order.
  std::vector<std::string> names;               ///< Empty without a header.
  std::vector<std::vector<std::string>> words;  ///< Those of each column; none if it held numbers.
  // These two only if they are asked for.
  std::optional<Spelling> spelling{};
  Tensor places{};  ///< Like `values`: each cell's place in `spelling`.
};

/// A CSV, TSV or whitespace table. Reads what is plain, and refuses what could be read in two ways.
Table parse_table(std::string_view bytes, const ReadOptions& options, bool spelled = false);

}  // namespace harmonium::detail
