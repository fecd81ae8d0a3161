#pragma once

#include "files/bytes.hpp"
#include "harmonium/model_file.hpp"

namespace harmonium::detail {

/// Rows drawn side by side as one picture of bytes, [channels, height, width]. Values span black to white
/// together, or, if `signed_tiles`, each tile is scaled alone with zero at mid-grey.
Tensor tile(const Tensor& rows, const std::vector<int64_t>& shape, bool signed_tiles);

/// The shape in which a model's rows are drawn: that of its raw data, or a square. Nothing if there is none.
std::optional<std::vector<int64_t>> drawing_shape(const SavedModel& saved);

/// Writes filters-NAME.png for each matrix whose columns are directions in the visible space, strongest first
/// and mapped back through the preprocessing. Returns the files.
std::vector<Path> write_filters(const Path& folder, const SavedModel& saved);

}  // namespace harmonium::detail
