#include "commands.hpp"
#include "harmonium/sweep_file.hpp"

namespace harmonium::cli {

namespace {

json rows_as_json(const ResultTable& table) {
  auto rows = json::array();
  for (const auto& cells : table.rows) {
    auto& row = rows.emplace_back();
    for (size_t i = 0; i < cells.size(); ++i) {
      if (const auto* estimate = std::get_if<Estimate>(&cells[i])) {
        row[table.header[i]] = estimate->value;
        row[table.header[i] + "_standard_error"] = estimate->error;
      } else {
        row[table.header[i]] = std::holds_alternative<double>(cells[i])
                                   ? json(std::get<double>(cells[i]))
                                   : json(std::get<std::string>(cells[i]));
      }
    }
  }
  return rows;
}

}  // namespace

Outcome sweep_command(const Arguments& arguments) {
  auto spec = read_sweep(arguments.sweep_file);
  spec.run.model.default_name = arguments.run.model.default_name;
  spec.out = arguments.run.out;
  spec.jobs = arguments.jobs;
  spec.threads = arguments.run.threads;
  spec.device = arguments.run.model.device;
  const auto summary =
      run_sweep(spec, {.on_message = [](const std::string& line) { fmt::print(stderr, "{}\n", line); },
                       .catches_signals = true});
  if (summary.stopped)
    return {{{"finished", false}},
            "interrupted and saved; repeat the command to continue\n",
            128 + summary.signal};

  const auto& failures = summary.failures;
  const auto cells = rows_as_json(summary.cells);
  const auto diverged =
      std::ranges::count_if(cells, [](const json& cell) { return cell.at("state") == "diverged"; });
  Outcome outcome{
      {{"finished", failures.empty()},
       {"results", rows_as_json(summary.results)},
       {"cells", cells},
       {"failures", failures}},
      fmt::format("{}\ncells: {}, of which {} diverged; the tables are results.csv and cells.csv in {}\n",
                  summary.results.text(), cells.size(), diverged, spec.out),
      failures.empty() ? 0 : 1};
  if (!failures.empty())
    outcome.text +=
        fmt::format("{} failed, and will be tried again if you repeat the command. The first was {}\n",
                    failures.size(), failures.front());
  return outcome;
}

}  // namespace harmonium::cli
