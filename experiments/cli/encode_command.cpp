// The autoencoder's commands.
#include "commands.hpp"

namespace harmonium::cli {
namespace {

Outcome written(const Arguments& arguments, const Tensor& rows) {
  const auto& file = arguments.run.out;
  save_npy(file, rows);
  return {{{"out", file}, {"rows", rows.size(0)}, {"columns", rows.size(1)}},
          fmt::format("wrote {} rows of {} values to {}\n", rows.size(0), rows.size(1), file)};
}

SavedModel open_for_writing(const Arguments& arguments) {
  require_extension("--out", arguments.run.out, {".npy"});
  return open_model(arguments.run.model);
}

}  // namespace

Outcome encode_command(const Arguments& arguments) {
  if (arguments.reconstruct) return reconstruct_command(arguments);
  auto saved = open_for_writing(arguments);
  const auto data = load_for(saved, arguments.run.data, arguments.seed());
  return marked(written(arguments, features(*saved.model, data).values), is_exact(*saved.model),
                by_mean_field);
}

Outcome decode_command(const Arguments& arguments) {
  const auto saved = open_for_writing(arguments);
  const auto& data = arguments.run.data;
  const auto rows = decoded(*saved.model, load_data(data.source, data.reading));
  return marked(written(arguments, data.preprocessed ? rows : saved.preprocessing.invert(rows)), true, "");
}

Outcome reconstruct_command(const Arguments& arguments) {
  auto saved = open_for_writing(arguments);
  const auto data = load_for(saved, arguments.run.data, arguments.seed());
  const auto rows = reconstructions(*saved.model, data);
  auto outcome =
      written(arguments, arguments.run.data.preprocessed ? rows : saved.preprocessing.invert(rows));
  const auto error = squared_error(*saved.model, data, rows);
  outcome.fields.update({{"squared_error", error.value}, {"standard_error", error.error}});
  outcome.text += fmt::format("squared error {} a row, in the model's own space\n", readable(error));
  return marked(outcome, is_exact(*saved.model), by_mean_field);
}

}  // namespace harmonium::cli
