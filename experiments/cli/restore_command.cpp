#include "commands.hpp"

namespace harmonium::cli {

Outcome restore_command(const Arguments& arguments) {
  const auto& run = arguments.run;
  require_extension("--out", run.out, {".png", ".npy"});
  auto options = arguments.restoration;
  options.on_progress = terminal_observer("restoring").on_progress;
  const auto pictures =
      restore_file(open_model(run.model, torch::kFloat), run.data.source, arguments.mask, run.out, options);
  return {{{"out", run.out},
           {"pictures", pictures.size(0)},
           {"height", pictures.size(2)},
           {"width", pictures.size(3)}},
          fmt::format("restored {} of {} × {} into {}\n", pictures.size(0), pictures.size(2),
                      pictures.size(3), run.out)};
}

}  // namespace harmonium::cli
