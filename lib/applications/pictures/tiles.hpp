#pragma once

#include "harmonium/report.hpp"

namespace harmonium::detail {

/// Rows drawn side by side as one picture of bytes, [channels, height, width]. Values span black to white
/// together, or, if `signed_tiles`, each tile is scaled alone with zero at mid-grey.
Tensor tile(const Tensor& rows, const std::vector<int64_t>& shape, bool signed_tiles);

/// Tiles if rows of this shape are pictures, and otherwise one matrix with a line for each row.
Tensor draw_rows(const Tensor& rows, const std::vector<int64_t>& shape, bool signed_values);

/// The shape in which a model's rows are drawn: that of its raw data, or a square. Nothing if there is none.
std::optional<std::vector<int64_t>> drawing_shape(const SavedModel& saved);

}  // namespace harmonium::detail
