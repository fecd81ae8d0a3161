// Samples that are given some cells, or the past of a series.
#include "data/raw_table.hpp"
#include "data/series.hpp"
#include "derive/stack.hpp"
#include "rows/chunks.hpp"
#include "rows/visible_data.hpp"
#include "runs/questions/conditional_query.hpp"
#include "samplers/mixture_form.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"
#include "util/random.hpp"

namespace harmonium {

using detail::ConditionalQuery;
using detail::fail;

Dataset sample_given(const Question& question) {
  auto each_alone = question;
  const auto draws = std::max<int64_t>(1, question.conditioning.draws);
  if (each_alone.conditioning.chains == 0)
    each_alone.conditioning.chains = std::max<int64_t>(draws, question.conditioning.temper ? 4 : 1);
  ConditionalQuery asking(each_alone);
  asking.take(load_data(question.data.source, asking.reading()));
  detail::require_memory(48 * static_cast<double>(draws) * static_cast<double>(asking.table.values.numel()),
                         fmt::format("{} samples of each row", draws), "lower --count");
  std::vector<Tensor> parts;
  asking.answer(draws, [&](const Conditioned& answer, const Tensor& given) {
    parts.push_back(asking.raw_draws(answer, given));
  });
  asking.require_mixed();
  const auto rows = asking.with_given_cells(torch::cat(parts, 1).to(torch::kDouble));
  return rows.select(torch::arange(rows.rows()).view({draws, -1}).t().flatten());
}

Dataset continue_series(const Question& question, int64_t rows) {
  ConditionalQuery asking(question);
  const auto& steps = asking.saved.preprocessing;
  const auto lags = detail::lags_of(steps);
  if (lags == 0) fail("the model has no --lags to make its context from; give the context with --given");
  auto reading = asking.reading();
  reading.lags = 0;
  auto series = load_data(question.data.source, reading);
  detail::require_table(series);
  if (series.rows() < lags)
    fail("the series has {} rows, and the model needs the last {}", series.rows(), lags);
  series.labels = series.weights = Tensor();
  series.values = torch::constant_pad_nd(series.values.slice(0, -lags).to(torch::kDouble), {0, 0, 0, 1}, NAN);
  asking.take(detail::with_lags(series, lags));

  const auto columns = asking.table.values.size(1) / (lags + 1);
  detail::require_memory(48 * static_cast<double>(rows) * static_cast<double>(columns), "the series",
                         "lower --count");
  const auto drawn = torch::empty({rows, columns}, torch::kDouble);
  for (int64_t row = 0; row < rows; ++row) {
    Tensor raw;
    asking.answer(1, [&](const Conditioned& answer, const Tensor& given) {
      raw = asking.raw_draws(answer, given)[0].to(torch::kDouble);
    });
    asking.require_mixed();
    drawn[row] = raw[0].slice(0, 0, columns);
    asking.take(detail::named_rows(steps, torch::constant_pad_nd(raw, {columns, -columns}, NAN)));
  }
  return detail::named_rows(steps, drawn);
}

Dataset with_holes_drawn(Model& model, const Dataset& data, uint64_t seed) {
  if (!detail::has_holes(data) || detail::is_stack(model)) return data;
  const auto rows = data.values.isnan().any(1).nonzero().squeeze(1);
  const detail::VisibleData checked(model, data, /*allow_holes=*/true);
  auto generator = detail::generator_for(seed, detail::Stream::measuring);
  auto whole = data;
  whole.values = data.values.clone();
  for (const auto& part : rows.split(1 << 13)) {
    const auto answer = condition_on(
        model, detail::with_free_units(model, Dataset(data.values.index_select(0, part))), generator,
        {.draws = 1,
         .steps = 50,
         .chains = 1,
         .sampler = {.method = detail::has_mixture_form(model) ? "auto" : sampler_method(model)},
         .temper = false});
    whole.values.index_copy_(
        0, part, detail::to_file_columns(model.visible_layer(), answer.draws[0]).to(data.values.options()));
  }
  return whole;
}

Tensor over_holes(Model& model, const Dataset& data, const std::function<Tensor(const Dataset&)>& measure,
                  uint64_t seed) {
  if (!detail::has_holes(data) || detail::is_stack(model)) return measure(data);
  constexpr int64_t draws = 8;
  if (!detail::has_mixture_form(model))
    warn(fmt::format("{} cells are missing, so the results of their rows are means over {} draws for them",
                     data.values.isnan().sum().item<int64_t>(), draws));
  Tensor total;
  for (int64_t draw = 0; draw < draws; ++draw) {
    const auto one = measure(with_holes_drawn(model, data, seed * draws + draw));
    total = total.defined() ? total + one : one;
  }
  return total / draws;
}

}  // namespace harmonium
