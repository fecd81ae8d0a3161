#include "commands.hpp"

namespace harmonium::cli {

Outcome restore_command(const Arguments& arguments) {
  const auto& run = arguments.run;
  require_extension("--out", run.out, {".png", ".npy"});
  auto options = arguments.restoration;
  options.on_progress = terminal_observer("restoring").on_progress;
  options.seed = arguments.seed();
  std::vector<double> estimates;
  options.on_noise = [&](double noise) { estimates.push_back(noise); };
  const auto pictures =
      restore_file(open_model(run.model, torch::kFloat), run.data.source, arguments.mask, run.out, options);
  Outcome outcome{{{"out", run.out},
                   {"pictures", pictures.size(0)},
                   {"height", pictures.size(2)},
                   {"width", pictures.size(3)}},
                  fmt::format("restored {} of {} × {} into {}\n", pictures.size(0), pictures.size(2),
                              pictures.size(3), run.out)};
  if (estimates.empty()) return outcome;
  outcome.fields["estimated_noise"] = estimates;
  const auto [least, most] = std::ranges::minmax(estimates);
  outcome.text += estimates.size() == 1
                      ? fmt::format("the noise was estimated as {:.3g}\n", least)
                      : fmt::format("the noise was estimated as {:.3g} to {:.3g}\n", least, most);
  return outcome;
}

}  // namespace harmonium::cli
