#include "runs/questions/asking.hpp"

#include "data/columns.hpp"
#include "data/raw_table.hpp"
#include "derive/stack.hpp"
#include "model/layer.hpp"
#include "rows/chunks.hpp"
#include "rows/visible_data.hpp"
#include "runs/measurements.hpp"
#include "samplers/drawing.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

bool binarises(const Preprocessing& preprocessing) {
  return find_step(preprocessing, "threshold") != nullptr || find_step(preprocessing, "bernoulli") != nullptr;
}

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
      !std::ranges::all_of(saved.model->visible_layer(),
                           [](const Block& block) { return block.units.support == "real"; }))
    return;
  saved.model = std::make_shared<Unwhitened>(saved.model, steps.back());
  saved.model->eval();
  steps.pop_back();
  saved.preprocessing = saved.preprocessing.with_steps(steps);
}

}  // namespace

Asking::Asking(const Question& asked)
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

ReadOptions Asking::reading() const {
  auto options = reading_for(saved.preprocessing, question.data.reading);
  options.text = options.empty_rows = true;
  return options;
}

void Asking::take(const Dataset& raw) {
  table = raw_table(saved.preprocessing, raw);
  cells = saved.preprocessing.apply(raw, question.seed);
  cells.values = cells.values.to(torch::kDouble).clone();
  cells.weights = Tensor();
  const VisibleData checked(*saved.model, cells, /*allow_holes=*/true);  // Names a bad cell by its own row.
}

int64_t Asking::answer(int64_t draws, const std::function<void(const Conditioned&)>& use) {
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
    const auto result = condition_on(
        model, with_free_units(model, cells.select(torch::arange(first, first + count))), generator, options);
    use({result.mean.cpu(), result.draws.cpu(), result.exact});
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

void Asking::require_mixed() const {
  if (mixing.unmixed.empty()) return;
  fail(
      "the chains of {} rows have not mixed within the budget; the first is row {}, and the highest R-hat is "
      "{:.2f}. {}",
      mixing.unmixed.size(), source_row(table, mixing.unmixed.front()), mixing.r_hat, remedies_for_mixing);
}

Tensor Asking::raw_draws(const Tensor& v) {
  return as_raw(saved, to_file_columns(saved.model->visible_layer(), v),
                torch::randint(1 << 30, {}, generator, torch::kLong).item<int64_t>())
      .values.to(torch::kDouble);
}

Tensor Asking::with_given_cells(const Tensor& rows) const {
  if (binarises(saved.preprocessing)) return rows;
  auto moved = ~table.values.isnan();
  for (int64_t column = 0; column < moved.size(1); ++column) {
    if (is_category(column)) moved.select(1, column).fill_(false);
  }
  return torch::where(moved, table.values, rows);
}

bool Asking::is_category(int64_t column) const {
  const auto columns = Columns::of(saved.preprocessing);
  if (columns && column < columns->count() && columns->kind(column) != Columns::Kind::as_it_is)
    return columns->kind(column) == Columns::Kind::category;
  return unit_of(saved.model->visible_layer(), column).units.discrete();
}

Block unit_of(const Layer& layer, int64_t column) {
  for (auto rest = column; const auto& [name, units, offset] : layer) {
    if (rest < units.count()) return {name, {units.support, {1}, units.states}, offset + rest * units.states};
    rest -= units.count();
  }
  fail("the model has no column {}", column);
}

Tensor raw_estimates(const SavedModel& saved, const Tensor& mean) {
  const auto& layer = saved.model->visible_layer();
  const auto means = mean.to(torch::kCPU, torch::kDouble);
  auto blocks = split_blocks(layer, means);
  for (size_t i = 0; i < layer.size(); ++i) {
    const auto& units = layer[i].units;
    if (units.discrete() && units.states == 1)
      blocks[i] =
          torch::ones_like(blocks[i]).masked_fill(2 * blocks[i] <= 1 + low_state(units), low_state(units));
  }
  auto rows = saved.preprocessing.invert(to_file_columns(layer, join_blocks(blocks)));
  const auto columns = Columns::of(saved.preprocessing);
  for (int64_t column = 0; columns && column < columns->count(); ++column) {
    if (columns->kind(column) != Columns::Kind::binned) continue;
    const auto p = means.narrow(1, unit_of(layer, column).offset, columns->states(column));
    rows.select(1, column).copy_(p.mv(columns->values(column)) / p.sum(1));
  }
  return rows;
}

ResultTable::Cell cell_of(const Dataset& table, int64_t column, double value) {
  const auto& words = words_of(table, column);
  if (words.empty() || std::isnan(value)) return value;
  return words.at(static_cast<size_t>(value));
}

}  // namespace harmonium::detail
