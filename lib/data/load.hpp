#pragma once

#include "data/text/spelling.hpp"
#include "files/bytes.hpp"
#include "harmonium/data.hpp"

namespace harmonium::detail {

/// The formats of an application. Each function may be null, and gives nothing for what is not its own.
struct Reader {
  std::optional<Dataset> (*folder)(const Path& folder, const ReadOptions& options) = nullptr;
  /// It is asked before any other format is tried.
  std::optional<Dataset> (*binary)(std::string_view bytes, const ReadOptions& options) = nullptr;
  /// It is asked before the text is taken for a table. `start` is its decoded beginning, and `extension` is
  /// in lower case and ignores ".gz".
  std::optional<Dataset> (*text)(std::string_view bytes, std::string_view start, const std::string& extension,
                                 const ReadOptions& options) = nullptr;
};
bool register_reader(const Reader& reader);

/// Why the source cannot be streamed with these options; empty if it can.
std::string obstacle_to_streaming(const std::string& source, const ReadOptions& options);
/// As `load_data`, but the rows stay on disk. `seed` draws their sample.
Dataset stream_data(const std::string& source, const ReadOptions& options, uint64_t seed);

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
