#include "commands.hpp"

namespace harmonium::cli {

Outcome encode_command(const Arguments& arguments) {
  const auto& run = arguments.run;
  require_extension("--out", run.out, {".npy"});
  auto saved = open_model(run.model);
  const auto data = load_for(saved, run.data, arguments.seed());
  auto result =
      arguments.reconstruct ? reconstructions(*saved.model, data) : features(*saved.model, data).values;
  if (arguments.reconstruct && !run.data.preprocessed) result = saved.preprocessing.invert(result);
  save_npy(run.out, result);
  return marked({{{"out", run.out}, {"rows", result.size(0)}, {"columns", result.size(1)}},
                 fmt::format("wrote {} rows of {} values to {}\n", result.size(0), result.size(1), run.out)},
                is_exact(*saved.model), by_mean_field);
}

}  // namespace harmonium::cli
