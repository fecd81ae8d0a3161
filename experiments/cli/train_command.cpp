#include "commands.hpp"

namespace harmonium::cli {

namespace {

void describe_held_out(const HeldOut& result, Outcome& outcome) {
  outcome.fields.update({{"held_out_rows", result.rows},
                         {"held_out_log_likelihood", result.log_likelihood},
                         {"held_out_standard_error", result.error},
                         {"held_out_converged", result.reliable},
                         {"trivial_log_likelihood", result.trivial},
                         {"is_trivial", result.is_trivial}});
  outcome.text += fmt::format(
      "{} held-out rows have a log-likelihood of {}{:.2f} nats each, against {:.2f} for the trivial model, "
      "{}\n",
      result.rows, result.bound ? "at least " : "", result.log_likelihood, result.trivial,
      result.trivial_name);
  outcome.text +=
      fmt::format("that is for {}, {}\n", result.space,
                  result.method == "exact"
                      ? "with log Z exact"
                      : fmt::format("± {:.2g} from short annealings{}", result.error,
                                    result.reliable ? "" : " that disagree; `loglik` takes more care"));
}

}  // namespace

Outcome train_command(const Arguments& arguments) {
  const auto [training, steps, finished, signal, model_file, pictures, exact, held_out] =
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
          ? fmt::format("{}; the {} is in {}\n", training.reason,
                        held_out && held_out->is_trivial
                            ? "trivial model"
                            : fmt::format("model of epoch {}", training.kept_epoch),
                        model_file.string())
          : fmt::format("interrupted and saved at step {}; repeat the command with --resume to continue\n",
                        steps);
  for (const auto& file : pictures) outcome.text += fmt::format("filters are drawn in {}\n", file.string());
  if (held_out) describe_held_out(*held_out, outcome);
  return marked(outcome, exact, "training inferred them by mean field or by sampling");
}

}  // namespace harmonium::cli
