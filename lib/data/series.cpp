#include "data/series.hpp"

#include "rows/chunks.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"

namespace harmonium::detail {

Dataset with_lags(const Dataset& series, int64_t lags) {
  require_table(series);
  const auto rows = series.rows();
  if (lags < 0 || lags >= rows)
    fail("--lags is {}, but must be from 0 to {}, for a series of {} rows", lags, rows - 1, rows);
  require_memory(8 * static_cast<double>(series.values.numel()) * static_cast<double>(lags + 1),
                 "the series with its lags", "lower --lags");
  auto result = series.select(torch::arange(lags, rows));
  std::vector parts{result.values};
  for (int64_t lag = 1; lag <= lags; ++lag) {
    parts.push_back(series.values.slice(0, lags - lag, rows - lag));
    for (const auto& name : series.column_names)
      result.column_names.push_back(fmt::format("{}[-{}]", name, lag));
    std::ranges::copy(series.column_words, std::back_inserter(result.column_words));
    std::ranges::copy(series.column_types, std::back_inserter(result.column_types));
  }
  result.values = torch::cat(parts, 1);
  result.shape = {result.values.size(1)};
  return result;
}

}  // namespace harmonium::detail
