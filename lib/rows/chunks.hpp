#pragma once

#include "harmonium/data.hpp"

// Passes over a table that never convert all of it at once.
namespace harmonium::detail {

inline std::vector<Tensor> row_chunks(const Tensor& values) {
  constexpr int64_t numbers = 1 << 20;
  return values.split(std::max<int64_t>(1, numbers / values.size(1)));
}

/// `function` of each chunk of rows, joined without a second copy.
Tensor map_rows(const Tensor& values, const std::function<Tensor(const Tensor&)>& function);

/// Each column's statistics, in float64, by weight if there are weights. Missing cells do not count.
struct ColumnSummary {
  Tensor least;
  Tensor greatest;
  Tensor mean;
  Tensor deviation;
};
ColumnSummary summarise(const Dataset& data);

/// Up to `most` rows, evenly spaced.
inline Dataset spread_rows(const Dataset& data, int64_t most) {
  return data.rows() <= most ? data : data.select((torch::arange(most) * data.rows()).div(most, "floor"));
}

/// Refuses pictures of several sizes.
void require_table(const Dataset& data);

/// Refuses the first entry in `columns` columns from `first` for which `is_bad` holds, by row and column.
void refuse_first(const Dataset& data, int64_t first, int64_t columns,
                  const std::function<Tensor(const Tensor&)>& is_bad, const std::string& complaint);
void require_finite(const Dataset& data, bool allow_holes = false);
/// Whether a cell is NaN.
bool has_holes(const Dataset& data);

/// By name, or by number from 0 or from −1 backwards.
std::optional<int64_t> find_column(const Dataset& data, const std::string& name);
/// Those columns alone, with their names and words.
Dataset with_columns(Dataset data, const std::vector<int64_t>& columns);
/// Empty for a column of numbers.
const std::vector<std::string>& words_of(const Dataset& data, int64_t column);
const ColumnType& type_of(const Dataset& data, int64_t column);
void require_numbers(const Dataset& data, int64_t column);

/// The number that a row has in the file that it came from.
inline int64_t source_row(const Dataset& data, int64_t row) {
  return data.source_rows.defined() && data.source_rows.size(0) == data.rows()
             ? data.source_rows[row].item<int64_t>()
             : row;
}
/// "column 3", or "column 3 ('age')". Messages count rows and columns from 0.
std::string describe_column(const Dataset& data, int64_t column);

}  // namespace harmonium::detail
