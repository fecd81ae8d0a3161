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
  auto holes = asking.table.values.isnan();
  if (source.spelling && out.extension() != ".npy") {
    const auto places = raw_table(steps, source.places).values;
    holes &= ~places.isnan();
    std::vector<Spelling::Changes> changes;
    for (const auto& rows : versions.unbind())
      changes.push_back(changes_for(asking, *source.spelling, places, named_rows(steps, rows)));
    save_text(out, draws == 0 ? source.spelling->rewritten(changes.front())
                              : source.spelling->stacked(changes, "draw"));
  } else {
    save_rows(out, named_rows(steps, asking.with_given_cells(versions).flatten(0, 1)));
  }
  return {asking.table.rows(), holes.sum().item<int64_t>(), exact_rows};
}

}  // namespace harmonium
