// The autoencoder's commands.
#include "applications/tables/conditional_query.hpp"
#include "commands.hpp"
#include "data/coded_columns.hpp"
#include "data/raw_table.hpp"

namespace harmonium::cli {
namespace {

Outcome written(const Arguments& arguments, const Dataset& table) {
  const auto& file = arguments.run.out;
  const auto& rows = table.values;
  save_rows(file, table);
  return {{{"out", file}, {"rows", rows.size(0)}, {"columns", rows.size(1)}},
          fmt::format("wrote {} rows of {} values to {}\n", rows.size(0), rows.size(1), file)};
}

SavedModel open_for_writing(const Arguments& arguments) {
  require_extension("--out", arguments.run.out, {".npy", ".csv"});
  return open_model(arguments.run.model);
}

/// Means of the visible units, in the data's own units unless the flags say otherwise.
Dataset raw_means(const Arguments& arguments, const SavedModel& saved, const Tensor& means) {
  const auto& steps = saved.preprocessing;
  if (arguments.run.data.preprocessed) return means;
  if (detail::Columns::of(steps) || detail::find_step(steps, "label") != nullptr)
    return detail::named_rows(steps, detail::possible_rows(steps, detail::raw_estimates(saved, means)));
  const auto rows = steps.invert(means);
  return std::ssize(steps.column_names()) == rows.size(1) ? detail::named_rows(steps, rows) : Dataset(rows);
}

}  // namespace

Outcome encode_command(const Arguments& arguments) {
  if (arguments.reconstruct) return reconstruct_command(arguments);
  auto saved = open_for_writing(arguments);
  const auto data = load_for(saved, arguments.run.data, arguments.seed());
  auto& model = *saved.model;
  Dataset codes(over_holes(
      model, data, [&](const Dataset& rows) { return features(model, rows).values; }, arguments.seed()));
  for (const auto& block : model.hidden_layer()) {
    for (int64_t i = 0; i < block.units.width(); ++i)
      codes.column_names.push_back(fmt::format("{}[{}]", block.name, i));
  }
  return marked(written(arguments, codes), is_exact(model), by_mean_field);
}

Outcome decode_command(const Arguments& arguments) {
  const auto saved = open_for_writing(arguments);
  const auto& data = arguments.run.data;
  const auto rows = decoded(*saved.model, load_data(data.source, data.reading));
  return marked(written(arguments, raw_means(arguments, saved, rows)), true, "");
}

Outcome reconstruct_command(const Arguments& arguments) {
  auto saved = open_for_writing(arguments);
  const auto data = whole_rows_for(saved, arguments);
  const auto rows = reconstructions(*saved.model, data);
  auto outcome = written(arguments, raw_means(arguments, saved, rows));
  const auto error = squared_error(*saved.model, data, rows);
  outcome.fields.update({{"squared_error", error.value}, {"standard_error", error.error}});
  outcome.text += fmt::format("squared error {} a row, in the model's own space\n", readable(error));
  return marked(outcome, is_exact(*saved.model), by_mean_field);
}

}  // namespace harmonium::cli
