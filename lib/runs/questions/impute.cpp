#include "data/load.hpp"
#include "data/raw_table.hpp"
#include "harmonium/files.hpp"
#include "rows/chunks.hpp"
#include "runs/questions/asking.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"

namespace harmonium {
namespace detail {
namespace {

/// The text for each hole. A category is spelled as the file spells it elsewhere, if it does.
Spelling::Changes changes_for(const Asking& asking, const Spelling& spelling, const Tensor& places,
                              const Dataset& filled) {
  const auto given = asking.table.values.accessor<double, 2>(), place = places.accessor<double, 2>(),
             value = filled.values.accessor<double, 2>();
  Spelling::Changes changes;
  for (int64_t column = 0; column < places.size(1); ++column) {
    std::map<std::string, size_t> examples;
    const bool category = asking.is_category(column);
    const auto spell = [&](const Dataset& table, double number) {
      const auto cell = cell_of(table, column, number);
      return std::holds_alternative<double>(cell) ? spelling.spell(number)
                                                  : spelling.spell(std::get<std::string>(cell));
    };
    for (int64_t row = 0; category && row < places.size(0); ++row) {
      if (!std::isnan(given[row][column]) && !std::isnan(place[row][column]))
        examples.emplace(spell(asking.table, given[row][column]), static_cast<size_t>(place[row][column]));
    }
    for (int64_t row = 0; row < places.size(0); ++row) {
      if (!std::isnan(given[row][column]) || std::isnan(place[row][column])) continue;
      const auto text = spell(filled, value[row][column]);
      changes[static_cast<size_t>(place[row][column])] =
          examples.contains(text) ? spelling.cell(examples.at(text)) : text;
    }
  }
  return changes;
}

}  // namespace
}  // namespace detail

Imputation impute(const Question& question, const std::filesystem::path& out) {
  using namespace detail;
  Asking asking(question);
  const auto& steps = asking.saved.preprocessing;
  const auto source = load_with_spelling(question.data.source, asking.reading());
  asking.take(source.data);
  const auto draws = question.conditioning.draws;
  require_memory(48 * static_cast<double>(1 + draws) * static_cast<double>(asking.table.values.numel()),
                 fmt::format("{} imputations", draws), "lower --draws");
  if (find_step(steps, "threshold") != nullptr || find_step(steps, "bernoulli") != nullptr)
    warn("the model binarises its data, so the holes are filled with 0 and 1");

  std::vector<Tensor> parts;
  const auto exact_rows = asking.answer(draws, [&](const Conditioned& answer) {
    parts.push_back(draws == 0 ? raw_estimates(asking.saved, answer.mean).unsqueeze(0)
                               : asking.raw_draws(answer.draws.flatten(0, 1)).unflatten(0, {draws, -1}));
  });
  const auto versions = torch::cat(parts, 1);
  const auto& unmixed = asking.mixing.unmixed;
  auto holes = asking.table.values.isnan();
  if (source.spelling && out.extension() != ".npy") {
    const auto places = raw_table(steps, source.places).values;
    holes &= ~places.isnan();
    std::set<size_t> slow_lines;
    for (const auto row : unmixed)
      slow_lines.insert(
          source.spelling->row_of(static_cast<size_t>(places[row].nan_to_num(0).max().item<double>())));
    std::vector<Spelling::Changes> changes;
    for (const auto& rows : versions.unbind())
      changes.push_back(changes_for(asking, *source.spelling, places, named_rows(steps, rows)));
    std::vector<std::string> added;
    if (draws > 0) added.emplace_back("draw");
    if (!unmixed.empty()) added.emplace_back("mixed");
    const auto cells_of = [&](size_t version, size_t row) {
      std::vector<std::string> cells;
      if (draws > 0) cells.push_back(std::to_string(version + 1));
      if (!unmixed.empty()) cells.emplace_back(slow_lines.contains(row) ? "0" : "1");
      return cells;
    };
    save_text(out, added.empty() ? source.spelling->rewritten(changes.front())
                                 : source.spelling->stacked(changes, added, cells_of));
  } else {
    auto rows = named_rows(steps, asking.with_given_cells(versions).flatten(0, 1));
    if (!unmixed.empty() && out.extension() != ".npy") {
      const auto mixed = torch::ones({asking.table.rows(), 1}, rows.values.options())
                             .index_fill_(0, torch::tensor(unmixed), 0);
      rows.values = torch::cat({rows.values, mixed.repeat({versions.size(0), 1})}, 1);
      rows.column_names.emplace_back("mixed");
    }
    save_rows(out, rows);
  }
  return {asking.table.rows(), holes.sum().item<int64_t>(), exact_rows, asking.mixing};
}

}  // namespace harmonium
