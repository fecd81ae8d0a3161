#include "applications/tables/conditional_query.hpp"

#include "data/coded_columns.hpp"
#include "data/raw_table.hpp"
#include "derive/stack.hpp"
#include "model/layer.hpp"
#include "rows/chunks.hpp"
#include "rows/visible_data.hpp"
#include "runs/measurements.hpp"
#include "samplers/drawing.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

/// A model of whitened columns, as one of the columns before the whitening.
struct Unwhitened : Model {
  std::shared_ptr<Model> inner;
  Tensor mean, forward_map;

  Unwhitened(const std::shared_ptr<Model>& model, const Preprocessing::Step& step)
      : inner(register_module("inner", model)),
        mean(register_buffer("mean", step.arrays.at("mean").to(model->tensor_options()))),
        forward_map(register_buffer("forward", step.arrays.at("forward").to(model->tensor_options()))) {
    visible("v", real(mean.size(0)));
    for (const auto& block : model->hidden_layer()) hidden(block.name, block.units);
  }
  Tensor energy(const Tensor& v, const Hidden& h) override {
    return inner->energy((v - mean).matmul(forward_map), h);
  }
};

/// Moves a last, invertible whitening from the preprocessing into the energy.
void absorb_whitening(SavedModel& saved) {
  auto steps = saved.preprocessing.steps();
  if (steps.empty() || steps.back().kind != "zca" ||
      !log_jacobian({{steps.back()}, saved.preprocessing.input_shape()}) ||
      !all_units(saved.model->visible_layer(), is_real))
    return;
  saved.model = std::make_shared<Unwhitened>(saved.model, steps.back());
  saved.model->eval();
  steps.pop_back();
  saved.preprocessing = saved.preprocessing.with_steps(steps);
}

}  // namespace

ConditionalQuery::ConditionalQuery(const Question& asked)
    : question(asked),
      saved(open_model(asked.model)),
      generator(generator_for(asked.seed, Stream::measuring)) {
  if (is_stack(*saved.model)) fail("a stack has no distribution to condition on; ask a model with an energy");
  if (asked.data.preprocessed) saved.preprocessing = {};
  absorb_whitening(saved);
  for (const auto* kind : {"patches", "pca", "zca"}) {
    if (find_step(saved.preprocessing, kind) != nullptr)
      fail(
          "the model's step '{}' mixes the columns, so none can be held alone; ask about the model's own "
          "columns with --preprocessed, or train without it",
          kind);
  }
}

ReadOptions ConditionalQuery::reading() const {
  auto options = reading_for(saved.preprocessing, question.data.reading);
  options.text = options.empty_rows = true;
  return options;
}

void ConditionalQuery::take(const Dataset& raw) {
  table = raw_table(saved.preprocessing, raw);
  cells = saved.preprocessing.apply(raw, question.seed);
  cells.values = cells.values.to(torch::kDouble).clone();
  cells.weights = Tensor();
  const VisibleData checked(*saved.model, cells, /*allow_holes=*/true);  // Names a bad cell by its own row.
}

int64_t ConditionalQuery::answer(int64_t draws,
                                 const std::function<void(const Conditioned&, const Tensor&)>& use) {
  auto& model = *saved.model;
  const auto rows = cells.rows();
  auto options = question.conditioning;
  options.draws = draws;
  options.keep_unmixed = true;
  constexpr int64_t chains_in_all = 1 << 15, numbers_at_once = 1 << 25;
  if (options.chains == 0) options.chains = std::clamp<int64_t>(chains_in_all / rows, 1, 32);
  const auto at_once = std::max<int64_t>(1, numbers_at_once / ((1 + draws) * width(model.visible_layer())));
  int64_t exact = 0;
  for (int64_t first = 0; first < rows; first += at_once) {
    const auto count = std::min(at_once, rows - first);
    options.on_progress = [&](double fraction) {
      if (question.conditioning.on_progress)
        question.conditioning.on_progress(
            (static_cast<double>(first) + fraction * static_cast<double>(count)) / static_cast<double>(rows));
    };
    const auto given = cells.select(torch::arange(first, first + count));
    const auto result = condition_on(model, with_free_units(model, given), generator, options);
    use({result.mean.cpu(), result.draws.cpu(), result.exact}, given.values);
    exact += result.exact.sum().item<int64_t>();
    for (const auto& row : (~result.mixed).nonzero().unbind())
      mixing.unmixed.push_back(first + row.item<int64_t>());
    mixing.r_hat = std::max(mixing.r_hat, result.r_hat.max().item<double>());
    mixing.effective_sample_size =
        std::min(mixing.effective_sample_size, result.effective_sample_size.min().item<double>());
  }
  if (!options.temper) mixing.unmixed.clear();
  return exact;
}

void ConditionalQuery::require_mixed() const {
  if (mixing.unmixed.empty()) return;
  fail(
      "the chains of {} rows have not mixed within the budget; the first is row {}, and the highest R-hat is "
      "{:.2f}. {}",
      mixing.unmixed.size(), source_row(table, mixing.unmixed.front()), mixing.r_hat, remedies_for_mixing);
}

Tensor ConditionalQuery::raw_means(const Conditioned& answer, const Tensor& given) {
  const auto rows = raw_estimates(saved, answer.mean, given);
  const auto columns = Columns::of(saved.preprocessing);
  if (!columns || columns->with_spikes().empty()) return rows;
  // E[x] = Σ p(spike)·spike + p(none)·E[x | none]. The last needs each such hole to be asked about again.
  const auto spiked = torch::tensor(columns->with_spikes());
  const auto& layer = saved.model->visible_layer();
  for (const auto& holes :
       given.narrow(1, columns->count(), spiked.numel()).isnan().nonzero().split(1 << 16)) {
    if (holes.numel() == 0) break;
    const auto row = holes.select(1, 0), which = holes.select(1, 1);
    const auto again = given.index_select(0, row).scatter_(1, columns->count() + which.unsqueeze(1), 0);
    const auto mean =
        condition_on(*saved.model, with_free_units(*saved.model, again), generator, {.keep_unmixed = true})
            .mean.cpu();
    const auto if_none = saved.preprocessing.invert(to_file_columns(layer, mean));
    for (int64_t i = 0; i < spiked.numel(); ++i) {
      const auto column = spiked[i].item<int64_t>();
      const auto own = (which == i).nonzero().flatten(), spikes = columns->spikes(column);
      const auto p = answer.mean.narrow(1, unit_of(layer, columns->count() + i).offset, 1 + spikes.numel())
                         .index_select(0, row.take(own))
                         .to(torch::kDouble);
      rows.select(1, column).index_copy_(
          0, row.take(own), p.select(1, 0) * if_none.select(1, column).take(own) + p.slice(1, 1).mv(spikes));
    }
  }
  return rows;
}

Tensor ConditionalQuery::raw_draws(const Conditioned& answer, const Tensor& given) {
  const auto draws = answer.draws.size(0);
  const auto rows = to_file_columns(saved.model->visible_layer(), answer.draws.flatten(0, 1));
  return raw_cells(saved, rows, given.repeat({draws, 1}), answer.mean.repeat({draws, 1}), generator)
      .unflatten(0, {draws, -1});
}

Dataset ConditionalQuery::with_given_cells(const Tensor& versions) const {
  const auto& steps = saved.preprocessing;
  auto result = named_rows(steps, possible_rows(steps, versions.flatten(0, 1)));
  if (binarises(steps)) return result;
  const auto columns = Columns::of(steps);
  const auto numbers = columns ? columns->numbers(table) : table.values;
  for (int64_t column = 0; column < numbers.size(1); ++column) {
    auto& words = result.column_words[column];
    const auto& own_words = words_of(table, column);
    const auto own = table.values.select(1, column),
               all = result.values.select(1, column).view({versions.size(0), -1});
    const bool coded = columns && column < columns->count();
    if (!is_category(column) && words.empty())
      all.copy_(torch::where(own.isnan(), all, numbers.select(1, column)));
    if (!coded || (!is_category(column) && words.empty())) continue;
    // The model has no word for a rare value.
    const auto codes = cells.values.select(1, column);
    const auto rare = is_category(column)
                          ? codes == (columns->is_pooled(column) ? columns->states(column) - 1 : -1)
                          : codes.isnan() & ~own.isnan();
    all.copy_(torch::where(own.isnan(), all,
                           is_category(column) ? versions.select(2, column) : numbers.select(1, column)));
    for (const auto& row : rare.nonzero().flatten().unbind()) {
      const auto value = own[row].item<double>();
      const auto word = own_words.empty() ? fmt::to_string(value) : own_words.at(static_cast<size_t>(value));
      all.select(1, row.item<int64_t>())
          .fill_(words.empty() ? parse<double>(word).value_or(NAN) : static_cast<double>(words.size()));
      if (!words.empty()) words.push_back(word);
    }
  }
  return result;
}

bool ConditionalQuery::is_category(int64_t column) const {
  const auto columns = Columns::of(saved.preprocessing);
  if (columns && column < columns->count() && columns->kind(column) != Columns::Kind::as_it_is)
    return columns->kind(column) == Columns::Kind::category;
  return unit_of(saved.model->visible_layer(), column).units.discrete();
}

}  // namespace harmonium::detail
