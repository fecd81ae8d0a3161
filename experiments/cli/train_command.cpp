#include "commands.hpp"

namespace harmonium::cli {

Outcome train_command(const Arguments& arguments) {
  const auto [training, steps, finished, signal, model_file, pictures, exact] =
      train_run(arguments.run, terminal_observer("training"));
  Outcome outcome{training.history.at(training.kept_epoch).metrics, "", finished ? 0 : 128 + signal};
  outcome.fields.update({{"model", model_file.string()},
                         {"epochs", training.history.back().epoch},
                         {"steps", steps},
                         {"seconds", training.history.back().seconds},
                         {"finished", finished},
                         {"reason", finished ? training.reason : "interrupted"}});
  outcome.text =
      finished
          ? fmt::format("{}; the model of epoch {} is in {}\n", training.reason, training.kept_epoch,
                        model_file.string())
          : fmt::format("interrupted and saved at step {}; repeat the command with --resume to continue\n",
                        steps);
  for (const auto& file : pictures) outcome.text += fmt::format("filters are drawn in {}\n", file.string());
  return marked(outcome, exact, "training inferred them by mean field or by sampling");
}

}  // namespace harmonium::cli
