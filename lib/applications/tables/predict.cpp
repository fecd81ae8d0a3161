#include "applications/tables/conditional_query.hpp"
#include "data/coded_columns.hpp"
#include "data/raw_table.hpp"
#include "data/splits.hpp"
#include "evaluation/rows.hpp"
#include "model/layer.hpp"
#include "rows/chunks.hpp"
#include "util/fail.hpp"
#include "util/text.hpp"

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

int64_t target_column(const ConditionalQuery& query, const std::string& target) {
  const auto& model = *query.saved.model;
  const auto coded = Columns::of(query.saved.preprocessing);
  const auto columns = file_columns(model.visible_layer()) - (coded ? std::ssize(coded->with_spikes()) : 0);
  const auto names = named_rows(query.saved.preprocessing, torch::zeros({1, columns}));
  if (target.empty() && find_step(query.saved.preprocessing, "label") != nullptr) return columns - 1;
  auto column =
      find_column(names, names.sites && names.sites->focused && parse<int64_t>(target) ? "" : target);
  for (int64_t site = 0; names.sites && names.sites->focused && site < std::ssize(names.sites->numbers);
       ++site) {
    if (parse<int64_t>(target) == names.sites->numbers[site]) column = site;
  }
  if (!column)
    fail("--target must be a column's number or one of {}, and is '{}'", names.column_names, target);
  if (*column >= file_columns(model.modelled_layer()))
    fail("'{}' is context, which the model does not predict", target);
  return *column;
}

class Predictor {
 public:
  Predictor(ConditionalQuery& query, int64_t column)
      : asking_(query),
        column_(column),
        unit_(unit_of(query.saved.model->visible_layer(), column)),
        columns_(Columns::of(query.saved.preprocessing)),
        truth_((query.is_category(column) ? query.cells.values
                : columns_                ? columns_->numbers(query.table)
                                          : query.table.values)
                   .select(1, column)
                   .clone()),
        known_(truth_.isfinite().nonzero().squeeze(1)) {
    query.cells.values.select(1, column).fill_(NAN);
    if (!columns_) return;
    for (auto flag = columns_->count(); const auto spiked : columns_->with_spikes()) {
      if (spiked == column) query.cells.values.select(1, flag).fill_(NAN);
      ++flag;
    }
  }

  Prediction of_category() {
    const auto& units = unit_.units;
    if (!units.discrete()) fail("the target is a category, but the model gives it a {} unit", units.support);
    std::vector<Tensor> parts;
    Prediction result;
    result.exact_rows = asking_.answer(0, [&](const Conditioned& answer, const Tensor& /*given*/) {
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
    const auto raw = named_rows(asking_.saved.preprocessing, asking_.saved.preprocessing.invert(rows));
    const bool pooled = columns_ && column_ < columns_->count() && columns_->is_pooled(column_);
    std::vector<ResultTable::Cell> names;
    result.table.header = {raw.column_names.at(column_)};
    for (const auto& value : raw.values.select(1, column_).unbind()) {
      names.push_back(cell_of(raw, column_, value.item<double>()));
      const bool rare = pooled && std::ssize(names) == states.size(0);
      const auto* number = std::get_if<double>(&names.back());
      result.table.header.push_back(fmt::format("p({})", rare                ? "(rare)"
                                                         : number != nullptr ? fmt::to_string(*number)
                                                                             : readable(names.back())));
    }
    const auto best = p.slice(1, 0, p.size(1) - (pooled ? 1 : 0)).argmax(1);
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
    const auto& steps = asking_.saved.preprocessing;
    result.exact_rows = asking_.answer(draws, [&](const Conditioned& answer, const Tensor& given) {
      const auto means = asking_.raw_means(answer, given).to(torch::kDouble);
      const auto sorted =
          binned ? Tensor() : std::get<0>(asking_.raw_draws(answer, given).select(2, column_).sort(0));
      std::vector found{
          means.select(1, column_).masked_fill(possible_rows(steps, means).select(1, column_).isnan(), NAN)};
      for (const double tail : {(1 - level) / 2, (1 + level) / 2}) {
        const auto bounds = means.clone();
        bounds.select(1, column_)
            .copy_(binned ? columns_->quantile(column_, answer.mean.slice(1, unit_.offset),
                                               torch::full_like(found[0], tail))
                          : sorted[std::llround(tail * static_cast<double>(draws + 1)) - 1]);
        found.push_back(possible_rows(steps, bounds).select(1, column_));
      }
      parts.push_back(torch::stack(found, 1));
    });
    const auto numbers = torch::cat(parts);
    const auto named = named_rows(steps, asking_.table.values);
    result.table.header = {named.column_names.at(column_), "lower", "upper"};
    const auto cells = numbers.accessor<double, 2>();
    for (int64_t row = 0; row < numbers.size(0); ++row) {
      auto& line = result.table.rows.emplace_back();
      for (int64_t i = 0; i < 3; ++i) line.push_back(cell_of(named, column_, cells[row][i]));
    }
    known_ = (truth_.isfinite() & numbers.select(1, 0).isfinite()).nonzero().squeeze(1);
    score(result, {{"rmse", (numbers.select(1, 0) - truth_).square()},
                   {"coverage", (numbers.select(1, 1) <= truth_) & (truth_ <= numbers.select(1, 2))}});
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

  ConditionalQuery& asking_;
  int64_t column_;
  Block unit_;
  std::optional<Columns> columns_;
  Tensor truth_;  // A raw number, or the code of a category.
  Tensor known_;
};

}  // namespace
}  // namespace detail

Prediction predict(const Question& question, const std::string& target, double level) {
  using namespace detail;
  if (std::isnan(level) || level < 0.01 || level > 0.999)
    fail("--level is {}, but must be from 0.01 to 0.999, such as 0.9", level);
  ConditionalQuery query(question);
  const auto column = target_column(query, target);
  const auto& names = query.saved.preprocessing.column_names();
  auto raw = load_data(question.data.source, query.reading());
  if (column < std::ssize(names) &&
      std::ranges::find_first_of(raw.column_names, names) != raw.column_names.end())
    raw = with_empty_column(raw, names[column]);
  query.take(raw);
  Predictor predictor(query, column);
  auto result = query.is_category(column) ? predictor.of_category() : predictor.of_number(level);
  result.mixing = query.mixing;
  const auto& steps = query.saved.preprocessing;
  result.of_training_rows = is_training_file(steps, raw);
  if (result.of_training_rows && !result.scores.empty())
    warn(
        "these are the training rows, which the model has seen with their targets, so new rows will score "
        "worse");
  if (result.mixing.unmixed.empty()) return result;
  result.table.header.emplace_back("mixed");
  for (auto& row : result.table.rows) row.emplace_back(1.0);
  for (const auto row : result.mixing.unmixed) result.table.rows[row].back() = 0.0;
  return result;
}

}  // namespace harmonium
