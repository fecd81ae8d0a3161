#include "commands.hpp"
#include "samplers/mixture_form.hpp"

namespace harmonium::cli {
namespace {

Outcome with_exactness(Outcome outcome, const Question& question, int64_t rows, int64_t exact_rows,
                       const RowMixing& mixing) {
  const bool plain = !question.conditioning.temper;
  outcome.fields.update({{"rows", rows},
                         {"exact_rows", exact_rows},
                         {"exact", rows == exact_rows},
                         {"plain", plain},
                         {"unmixed_rows", mixing.unmixed},
                         {"r_hat", mixing.r_hat},
                         {"effective_sample_size", mixing.effective_sample_size}});
  if (exact_rows == rows) return outcome;
  outcome.text += fmt::format(
      "not exact: {} of {} rows were answered by {}Markov chains, with at worst an R-hat of {:.2f} and an "
      "effective "
      "sample size of {:.0f}\n",
      rows - exact_rows, rows, plain ? "plain " : "", mixing.r_hat, mixing.effective_sample_size);
  if (!mixing.unmixed.empty()) {
    warn(
        fmt::format("the chains of {} rows did not mix within the budget, so their answers are rough. A "
                    "table has 0 for them in "
                    "a last column 'mixed', and --json lists them; raise --steps to try harder",
                    mixing.unmixed.size()));
  }
  return outcome;
}

}  // namespace

Dataset whole_rows_for(SavedModel& saved, const Arguments& arguments) {
  const auto data = load_for(saved, arguments.run.data, arguments.seed());
  return detail::has_mixture_form(*saved.model) ? with_holes_drawn(*saved.model, data, arguments.seed())
                                                : data;
}

Question question_of(const Arguments& arguments) {
  Question question{arguments.run.model, arguments.run.data, arguments.conditioning, arguments.seed()};
  question.conditioning.sampler = arguments.sampler();
  question.conditioning.temper = arguments.sampling.temper;
  return question;
}

Outcome impute_command(const Arguments& arguments) {
  const auto& out = arguments.run.out;
  require_extension("--out", out, {".csv", ".tsv", ".txt", ".npy"});
  auto question = question_of(arguments);
  const auto observer = terminal_observer("imputing");
  question.conditioning.on_progress = observer.on_progress;
  const auto [rows, filled, exact_rows, mixing] = impute(question, out);
  const auto draws = question.conditioning.draws;
  return with_exactness({{{"out", out}, {"filled", filled}, {"draws", draws}},
                         fmt::format("filled {} cells in {} rows{}, and wrote {}\n", filled, rows,
                                     draws > 0 ? fmt::format(" {} times", draws) : "", out)},
                        question, rows, exact_rows, mixing);
}

Outcome predict_command(const Arguments& arguments) {
  const auto& out = arguments.run.out;
  if (!out.empty()) require_extension("--out", out, {".csv"});
  auto question = question_of(arguments);
  const auto observer = terminal_observer("predicting");
  question.conditioning.on_progress = observer.on_progress;
  auto [table, scores, exact_rows, mixing, of_training_rows] =
      predict(question, arguments.run.target, arguments.level);
  Outcome outcome{json::object(), out.empty()
                                      ? table.text()
                                      : fmt::format("wrote {} predictions to {}\n", table.rows.size(), out)};
  outcome.fields.update(json(scores));
  outcome.fields["scored_rows"] = static_cast<int64_t>(scores["rows"]);
  outcome.fields["training_rows"] = of_training_rows;
  if (out.empty()) {
    outcome.fields["columns"] = table.header;
    for (const auto& row : table.rows) {
      auto& cells = outcome.fields["predictions"].emplace_back();
      for (const auto& cell : row)
        cells.push_back(std::holds_alternative<double>(cell) ? json(std::get<double>(cell))
                                                             : json(readable(cell)));
    }
  } else {
    save_text(out, table.csv());
    outcome.fields["out"] = out;
  }
  const auto lead = fmt::format("on the {:.0f} {}rows that hold the target", scores["rows"],
                                of_training_rows ? "training " : "");
  if (scores.contains("error"))
    outcome.text += fmt::format("{}: {:.2f}% wrong, log loss {:.4g} nats\n", lead, 100 * scores["error"],
                                scores["log_loss"]);
  if (scores.contains("rmse"))
    outcome.text += fmt::format("{}: RMS error {:.4g}, and the {:g}% intervals cover {:.1f}%\n", lead,
                                scores["rmse"], 100 * arguments.level, 100 * scores["coverage"]);
  return with_exactness(outcome, question, std::ssize(table.rows), exact_rows, mixing);
}

}  // namespace harmonium::cli
