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

/// Each column's statistics, in float64, by weight if there are weights.
struct ColumnSummary {
  Tensor least;
  Tensor greatest;
  Tensor mean;
  Tensor deviation;
};
ColumnSummary summarise(const Dataset& data);

/// Refuses pictures of several sizes.
void require_table(const Dataset& data);

/// Refuses the first entry in `columns` columns from `first` for which `is_bad` holds, by row and column.
void refuse_first(const Dataset& data, int64_t first, int64_t columns,
                  const std::function<Tensor(const Tensor&)>& is_bad, const std::string& complaint);
void require_finite(const Dataset& data);

/// "column 3", or "column 3 ('age')". Messages count rows and columns from 0.
std::string describe_column(const Dataset& data, int64_t column);

}  // namespace harmonium::detail
