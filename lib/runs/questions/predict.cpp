#include "data/columns.hpp"
#include "data/raw_table.hpp"
#include "evaluation/rows.hpp"
#include "model/layer.hpp"
#include "rows/chunks.hpp"
#include "runs/questions/asking.hpp"
#include "util/fail.hpp"

namespace harmonium {
namespace detail {
namespace {

/// A file of rows to predict need not have the target's column.
Dataset with_empty_column(Dataset data, const std::string& name) {
  if (data.column_names.empty() || std::ranges::count(data.column_names, name) > 0) return data;
  data.values = torch::constant_pad_nd(data.values.to(torch::kDouble), {0, 1}, NAN);
  data.column_names.push_back(name);
  return data;
}

int64_t target_column(const Asking& asking, const std::string& target) {
  const auto& model = *asking.saved.model;
  const auto columns = file_columns(model.visible_layer());
  const auto names = named_rows(asking.saved.preprocessing, torch::zeros({1, columns}));
  if (target.empty() && find_step(asking.saved.preprocessing, "label") != nullptr) return columns - 1;
  const auto column = find_column(names, target);
  if (!column)
    fail("--target must be a column's number or one of {}, and is '{}'", names.column_names, target);
  if (*column >= file_columns(model.modelled_layer()))
    fail("'{}' is context, which the model does not predict", target);
  return *column;
}

class Predictor {
 public:
  Predictor(Asking& asking, int64_t column)
      : asking_(asking),
        column_(column),
        unit_(unit_of(asking.saved.model->visible_layer(), column)),
        columns_(Columns::of(asking.saved.preprocessing)),
        truth_(asking.cells.values.select(1, column).clone()),
        known_(truth_.isfinite().nonzero().squeeze(1)) {
    asking.cells.values.select(1, column).fill_(NAN);
  }

  Prediction of_category() {
    const auto& units = unit_.units;
    if (!units.discrete()) fail("the target is a category, but the model gives it a {} unit", units.support);
    std::vector<Tensor> parts;
    Prediction result;
    result.exact_rows = asking_.answer(0, [&](const Conditioned& answer) {
      parts.push_back(answer.mean.narrow(1, unit_.offset, units.states).to(torch::kDouble).clone());
    });
    auto p = torch::cat(parts);
    auto states = torch::arange(choices(units), torch::kDouble);
    if (units.states == 1) {
      states[0] = low_state(units);
      const auto on = (p - states[0]) / (1 - states[0]);
      p = torch::cat({1 - on, on}, 1);
    }
    if (columns_ && column_ < columns_->count() && columns_->states(column_) > 0)
      states = states.slice(0, 0, columns_->states(column_));
    p = p.slice(1, 0, states.size(0));

    const auto rows = torch::zeros({states.size(0), asking_.cells.values.size(1)}, torch::kDouble);
    rows.select(1, column_).copy_(states);
    const auto raw = as_raw(asking_.saved, rows);
    std::vector<ResultTable::Cell> names;
    result.table.header = {raw.column_names.at(column_)};
    for (const auto& value : raw.values.select(1, column_).unbind()) {
      names.push_back(cell_of(raw, column_, value.item<double>()));
      result.table.header.push_back(fmt::format("p({})", readable(names.back())));
    }
    const auto best = p.argmax(1);
    for (int64_t row = 0; row < p.size(0); ++row)
      append(result.table, {names[best[row].item<int64_t>()]}, p[row]);
    const auto is_true = truth_.unsqueeze(1) == states;
    score(result, {{"error", states.take(best) != truth_}, {"log_loss", -(p * is_true).sum(1).log()}});
    return result;
  }

  Prediction of_number(double level) {
    const bool binned =
        columns_ && column_ < columns_->count() && columns_->kind(column_) == Columns::Kind::binned;
    const auto draws = binned ? 0 : std::max<int64_t>(400, std::llround(20 / (1 - level)));
    std::vector<Tensor> parts;
    Prediction result;
    result.exact_rows = asking_.answer(draws, [&](const Conditioned& answer) {
      std::vector found{raw_estimates(asking_.saved, answer.mean).select(1, column_)};
      const auto sorted = binned ? Tensor()
                                 : std::get<0>(asking_.raw_draws(answer.draws.flatten(0, 1))
                                                   .select(1, column_)
                                                   .reshape({draws, -1})
                                                   .sort(0));
      for (const double tail : {(1 - level) / 2, (1 + level) / 2}) {
        found.push_back(binned ? columns_->quantile(column_, answer.mean.slice(1, unit_.offset),
                                                    torch::full_like(found[0], tail))
                               : sorted[std::llround(tail * static_cast<double>(draws + 1)) - 1]);
      }
      parts.push_back(torch::stack(found, 1));
    });
    const auto numbers = torch::cat(parts), truth = asking_.table.values.select(1, column_);
    result.table.header = {
        named_rows(asking_.saved.preprocessing, asking_.table.values).column_names.at(column_), "lower",
        "upper"};
    for (const auto& row : numbers.unbind()) append(result.table, {}, row);
    score(result, {{"rmse", (numbers.select(1, 0) - truth).square()},
                   {"coverage", (numbers.select(1, 1) <= truth) & (truth <= numbers.select(1, 2))}});
    if (result.scores.contains("rmse")) result.scores["rmse"] = std::sqrt(result.scores["rmse"]);
    return result;
  }

 private:
  static void append(ResultTable& table, std::vector<ResultTable::Cell> row, const Tensor& numbers) {
    const auto values = numbers.accessor<double, 1>();
    for (int64_t i = 0; i < values.size(0); ++i) row.emplace_back(values[i]);
    table.rows.push_back(std::move(row));
  }

  void score(Prediction& result, const NamedTensors& per_row) const {
    if (known_.numel() == 0) return;
    result.scores["rows"] = static_cast<double>(known_.numel());
    const auto& weights = asking_.table.weights;
    for (const auto& [name, values] : per_row)
      result.scores[name] =
          mean_of(values.take(known_).to(torch::kDouble), weights.defined() ? weights.take(known_) : weights)
              .value;
  }

  Asking& asking_;
  int64_t column_;
  Block unit_;
  std::optional<Columns> columns_;
  Tensor truth_;  // Preprocessed.
  Tensor known_;
};

}  // namespace
}  // namespace detail

Prediction predict(const Question& question, const std::string& target, double level) {
  using namespace detail;
  if (std::isnan(level) || level < 0.01 || level > 0.999)
    fail("--level is {}, but must be from 0.01 to 0.999, such as 0.9", level);
  Asking asking(question);
  const auto column = target_column(asking, target);
  const auto& names = asking.saved.preprocessing.column_names();
  auto raw = load_data(question.data.source, asking.reading());
  if (column < std::ssize(names) &&
      std::ranges::find_first_of(raw.column_names, names) != raw.column_names.end())
    raw = with_empty_column(raw, names[column]);
  asking.take(raw);
  Predictor predictor(asking, column);
  auto result = asking.is_category(column) ? predictor.of_category() : predictor.of_number(level);
  result.mixing = asking.mixing;
  if (result.mixing.unmixed.empty()) return result;
  result.table.header.emplace_back("mixed");
  for (auto& row : result.table.rows) row.emplace_back(1.0);
  for (const auto row : result.mixing.unmixed) result.table.rows[row].back() = 0.0;
  return result;
}

}  // namespace harmonium
