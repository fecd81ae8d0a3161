#include "runs/statistics/assessing.hpp"

#include "data/coded_columns.hpp"
#include "data/raw_table.hpp"
#include "data/splits.hpp"
#include "rows/training_rows.hpp"
#include "rows/visible_data.hpp"

namespace harmonium {
namespace detail {

Dataset load_held_out(SavedModel& saved, const DataSpec& spec, uint64_t seed) {
  if (spec.preprocessed) return load_for(saved, spec, seed);
  const auto steps = saved.preprocessing;
  const auto raw = load_data(spec.source, reading_for(steps, spec.reading));
  auto rows = prepare(saved, spec, {raw}, seed).training;
  if (is_training_file(steps, raw)) note_training_rows(*saved.model, rows);
  return rows;
}

std::vector<std::string> names_of_columns(const SavedModel& saved) {
  const auto& steps = saved.preprocessing;
  const bool mixed =
      std::ranges::any_of(steps.steps(), [](const auto& step) { return step.arrays.contains("forward"); });
  auto names = mixed ? std::vector<std::string>() : steps.column_names();
  if (const auto columns = Columns::of(steps); columns && !names.empty()) {
    for (const auto column : columns->with_spikes()) names.push_back(names[column] + " (frequent values)");
  }
  while (std::ssize(names) < file_columns(saved.model->visible_layer()))
    names.push_back(fmt::format("{} {}", mixed ? "whitened column" : "column", names.size()));
  return names;
}

std::string verdict_of(const Assessment& assessment) {
  std::vector<std::string> tests;
  for (const auto& [name, p] : assessment.tests) tests.push_back(fmt::format("{} {:.2g}", name, p));
  return fmt::format("{}: p = {:.2g} on {} rows ({})",
                     assessment.p_value < 0.05 ? "the model does not fit" : "no misfit was found",
                     assessment.p_value, assessment.rows.size(0), fmt::join(tests, ", "));
}

ResultTable misfits_of(const Assessment& assessment, const std::vector<std::string>& names) {
  ResultTable table{{"column", "other column", "z", "p"}};
  constexpr size_t most_listed = 10;
  for (const auto* misfits : {&assessment.pairs, &assessment.columns}) {
    for (size_t k = 0; k < std::min(most_listed, misfits->size()); ++k) {
      const auto& [column, other, z, p] = (*misfits)[k];
      if (k == 0 || p < 0.05)
        table.rows.push_back({names.at(column), other < 0 ? "" : names.at(other), std::round(10 * z) / 10,
                              fmt::format("{:.2g}", p)});
    }
  }
  return table;
}

}  // namespace detail

Assessment assess(SavedModel& saved, const DataSpec& data, const AssessmentOptions& options) {
  const auto rows = detail::load_held_out(saved, data, options.seed);
  return assess(*saved.model, rows, options);
}

}  // namespace harmonium
