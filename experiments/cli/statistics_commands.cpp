#include "commands.hpp"
#include "runs/statistics/assessing.hpp"

namespace harmonium::cli {

Outcome assess_command(const Arguments& arguments) {
  const auto& run = arguments.run;
  if (!run.out.empty()) require_extension("--out", run.out, {".csv"});
  auto saved = open_model(run.model);
  const auto found = assess(saved, run.data, {arguments.weigh_modes, arguments.seed()});
  if (!found.warning.empty()) warn(found.warning);
  const auto names = detail::names_of_columns(saved);
  Outcome outcome{{{"p_value", found.p_value},
                   {"tests", found.tests},
                   {"rows", found.rows.size(0)},
                   {"columns", json::array()},
                   {"pairs", json::array()},
                   {"warning", found.warning}},
                  detail::verdict_of(found) + "\n" + detail::misfits_of(found, names).text()};
  auto& fields = outcome.fields;
  for (const auto& [column, other, z, p] : found.columns)
    fields["columns"].push_back({{"column", column}, {"name", names.at(column)}, {"z", z}, {"p_value", p}});
  for (const auto& [column, other, z, p] : found.pairs)
    fields["pairs"].push_back({{"columns", {column, other}},
                               {"names", {names.at(column), names.at(other)}},
                               {"z", z},
                               {"p_value", p}});
  if (found.modes.defined()) {
    ResultTable modes{{"cluster", "share of the rows", "share of the model"}};
    for (const auto& shares : found.modes.round(3).unbind()) {
      const auto data = shares[0].item<double>(), model = shares[1].item<double>();
      modes.rows.push_back({fmt::to_string(modes.rows.size() + 1), data, model});
      fields["modes"].push_back({{"data", data}, {"model", model}});
    }
    outcome.text += modes.text();
  }
  std::vector<std::string> worst;
  for (const auto& row : std::get<1>(found.rows.topk(10)).unbind()) {
    fields["worst_rows"].push_back(row.item<int64_t>());
    worst.push_back(fmt::format("{} ({:.1f})", row.item<int64_t>(), found.rows[row].item<double>()));
  }
  outcome.text +=
      fmt::format("rows with the largest residuals, where 1 is usual: {}\n", fmt::join(worst, ", "));
  if (run.out.empty()) return outcome;
  ResultTable rows{{"row", "residual"}};
  for (int64_t row = 0; row < found.rows.size(0); ++row)
    rows.rows.push_back({static_cast<double>(row), found.rows[row].item<double>()});
  save_text(run.out, rows.csv());
  return outcome;
}

Outcome compare_command(const Arguments& arguments) {
  const auto& run = arguments.run;
  if (!run.out.empty()) require_extension("--out", run.out, {".csv"});
  std::vector<Candidate> candidates;
  for (const auto& folder : arguments.folders)
    candidates.push_back(open_candidate({.params = folder, .device = run.model.device}));
  auto options = arguments.likelihood;
  options.seed = arguments.seed();
  options.on_progress = terminal_observer("annealing").on_progress;
  const auto [differences, notes, rows] = compare(candidates, run.data, options);
  options.on_progress = {};  // erases the bar
  ResultTable table{{"first", "second", "measure", "difference", "better"}};
  Outcome outcome{{{"rows", rows}, {"notes", notes}}, ""};
  for (const auto& [first, second, measure, gap, better] : differences) {
    table.rows.push_back(
        {first, second, measure, gap, better.empty() ? "neither: within its error" : better});
    outcome.fields["differences"].push_back({{"first", first},
                                             {"second", second},
                                             {"measure", measure},
                                             {"difference", gap.value},
                                             {"standard_error", gap.error},
                                             {"low", gap.value - 1.96 * gap.error},
                                             {"high", gap.value + 1.96 * gap.error},
                                             {"better", better.empty() ? json() : json(better)}});
  }
  if (!run.out.empty()) save_text(run.out, table.csv());
  outcome.text =
      table.text() +
      fmt::format(
          "each difference is the first less the second, as a mean over the {} rows ± its standard "
          "error\n",
          rows);
  for (const auto& note : notes) outcome.text += fmt::format("note: {}\n", note);
  return outcome;
}

Outcome efficiency_command(const Arguments& arguments) {
  const auto saved = open_model(arguments.run.model);
  auto& model = *saved.model;
  const auto names = arguments.objectives.empty() ? estimators_for(model) : arguments.objectives;
  if (names.empty())
    detail::fail("none of pl, rm, mpf, gsm and sm suits this model; see explain for the reason");
  const auto samples =
      states_or_samples(model, arguments.draws, arguments.seed(), terminal_observer("sampling"));
  const bool exact = samples.weights.defined();
  ResultTable table{{"objective", "efficiency", "in its worst direction"}};
  Outcome outcome{{{"exact", exact}}, ""};
  std::string refusals;
  for (const auto& name : names) {
    try {
      const auto found = efficiency(model, *make_objective(name, model), samples, arguments.seed());
      table.rows.push_back({name, fmt::format("{:.3g}", found.overall), fmt::format("{:.3g}", found.worst)});
      outcome.fields["estimators"][name] = {{"efficiency", found.overall}, {"worst", found.worst}};
    } catch (const Error& error) {
      refusals += fmt::format("{}: {}\n", name, error.what());
      outcome.fields["refused"][name] = error.what();
    }
  }
  if (table.rows.empty()) throw Error(refusals.substr(0, refusals.find('\n')));
  outcome.text =
      table.text() + refusals +
      fmt::format("maximum likelihood needs this share of an estimator's rows to be as precise; from {} {}\n",
                  samples.rows(), exact ? "states, which are all" : "samples");
  return outcome;
}

}  // namespace harmonium::cli
