// Samples that are given some cells, or the past of a series.
#include "applications/tables/conditional_query.hpp"
#include "data/raw_table.hpp"
#include "data/series.hpp"
#include "rows/chunks.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"

namespace harmonium {

using detail::ConditionalQuery;
using detail::fail;

Dataset sample_given(const Question& question) {
  auto each_alone = question;
  const auto draws = std::max<int64_t>(1, question.conditioning.draws);
  if (each_alone.conditioning.chains == 0)
    each_alone.conditioning.chains = std::max<int64_t>(draws, question.conditioning.temper ? 4 : 1);
  ConditionalQuery query(each_alone);
  query.take(load_data(question.data.source, query.reading()));
  detail::require_memory(48 * static_cast<double>(draws) * static_cast<double>(query.table.values.numel()),
                         fmt::format("{} samples of each row", draws), "lower --count");
  std::vector<Tensor> parts;
  query.answer(draws, [&](const Conditioned& answer, const Tensor& given) {
    parts.push_back(query.raw_draws(answer, given));
  });
  query.require_mixed();
  const auto rows = query.with_given_cells(torch::cat(parts, 1).to(torch::kDouble));
  return rows.select(torch::arange(rows.rows()).view({draws, -1}).t().flatten());
}

Dataset continue_series(const Question& question, int64_t rows) {
  ConditionalQuery query(question);
  const auto& steps = query.saved.preprocessing;
  const auto lags = detail::lags_of(steps);
  if (lags == 0) fail("the model has no --lags to make its context from; give the context with --given");
  auto reading = query.reading();
  reading.lags = 0;
  auto series = load_data(question.data.source, reading);
  detail::require_table(series);
  if (series.rows() < lags)
    fail("the series has {} rows, and the model needs the last {}", series.rows(), lags);
  series.labels = series.weights = Tensor();
  series.values = torch::constant_pad_nd(series.values.slice(0, -lags).to(torch::kDouble), {0, 0, 0, 1}, NAN);
  query.take(detail::with_lags(series, lags));

  const auto columns = query.table.values.size(1) / (lags + 1);
  detail::require_memory(48 * static_cast<double>(rows) * static_cast<double>(columns), "the series",
                         "lower --count");
  const auto drawn = torch::empty({rows, columns}, torch::kDouble);
  for (int64_t row = 0; row < rows; ++row) {
    Tensor raw;
    query.answer(1, [&](const Conditioned& answer, const Tensor& given) {
      raw = query.raw_draws(answer, given)[0].to(torch::kDouble);
    });
    query.require_mixed();
    drawn[row] = raw[0].slice(0, 0, columns);
    query.take(detail::named_rows(steps, torch::constant_pad_nd(raw, {columns, -columns}, NAN)));
  }
  return detail::named_rows(steps, drawn);
}

}  // namespace harmonium
