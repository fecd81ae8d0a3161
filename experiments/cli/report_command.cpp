#include "commands.hpp"

namespace harmonium::cli {

Outcome report_command(const Arguments& arguments) {
  const auto& run = arguments.run;
  require_extension("--out", run.out, {".html"});
  const std::string files = write_report({.runs = arguments.folders,
                                          .out = run.out,
                                          .data = run.data,
                                          .skip = arguments.skipped_sections,
                                          .steps = arguments.sampling.steps,
                                          .likelihood = arguments.likelihood,
                                          .device = run.model.device,
                                          .seed = arguments.seed(),
                                          .structure = arguments.structure},
                                         terminal_observer("annealing"));
  return {{{"out", run.out}, {"files", files}},
          fmt::format("figures and tables are in {}\nthe report is {}\n", files, run.out)};
}

}  // namespace harmonium::cli
