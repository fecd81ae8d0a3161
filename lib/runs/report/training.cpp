#include "evaluation/rows.hpp"
#include "harmonium/derive.hpp"
#include "harmonium/formulas.hpp"
#include "runs/report/sections.hpp"

// The report's sections on how the runs were made and how they went.
namespace harmonium::detail {
namespace {

/// Adds the training and validation curves of a column of metrics.csv, where they exist.
void add_curves(Chart& chart, const ReportedRun& run, const std::string& column) {
  for (const bool validation : {false, true}) {
    const auto values = run.curve(validation ? "validation_" + column : column);
    if (values.empty()) continue;
    Chart::Series series{run.name + (validation ? ", validation" : ", training"),
                         run.curve("step"),
                         {},
                         run.index,
                         validation ? 1U : 0U};
    for (const double value : values) series.y.push_back({value});
    chart.series.push_back(series);
  }
}

Chart chart_for(const std::string& objective) {
  const std::set<std::string> in_nats{"pl", "ml", "nce", "da"};
  const std::set<std::string> sampled{"cd", "sml", "pcd", "fpcd"};
  if (sampled.contains(objective))
    return {"Reconstruction error", "update (steps)", "squared error (per row)"};
  return {"Loss of " + objective, "update (steps)",
          in_nats.contains(objective) ? "loss (nats per row)" : "loss (per row)"};
}

void add_settings(Report& report) {
  report.page.section("Settings", "Those that are empty in every run are left out.");
  ResultTable table{{"setting"}};
  std::set<std::string> names;
  for (const auto& run : report.runs) {
    table.header.push_back(run.name);
    for (const auto& [name, value] : run.settings) {
      if (!value.empty() && name != "started in") names.insert(name);
    }
  }
  for (const auto& name : names) {
    auto& row = table.rows.emplace_back(1, name);
    for (const auto& run : report.runs)
      row.emplace_back(run.settings.contains(name) ? run.settings.at(name) : "");
  }
  report.page.table("settings", table);
}

void add_learning_curves(Report& report) {
  report.page.section(
      "Learning curves",
      "One chart for each loss that a run was trained by or monitored with. Lower is better.");
  std::map<std::string, Chart> charts;
  for (const auto& run : report.runs) {
    for (const auto& column : keys(run.curves)) {
      if (column.starts_with("validation_") || (column != "loss" && !column.ends_with("_loss"))) continue;
      const auto chart =
          chart_for(column == "loss" ? run.settings.at("objective") : column.substr(0, column.rfind('_')));
      add_curves(charts.emplace(chart.title, chart).first->second, run, column);
    }
  }
  for (int number = 0; const auto& [title, chart] : charts)
    report.page.chart(fmt::format("curve-{}", ++number), chart);
}

void add_formulas(Report& report) {
  report.page.section("Formulas", "What is derived from each energy, in the names of its parameters.");
  std::set<std::string> shown;
  for (const auto& run : report.runs) {
    if (shown.insert(formulas_as_text(run.model())).second)
      report.page.formulas(fmt::format("formulas-{}", run.index + 1), run.settings.at("model"), run.model());
  }
}

void add_theorem_terms(Report& report) {
  report.page.section("The theorem's three terms",
                      "Score matching is error + variance − curvature, each an expectation under p(h|v).");
  ResultTable table{{"run", "error", "variance", "curvature"}};
  report.for_each_energy([&](const ReportedRun& run) {
    const auto path = explain(run.model()).routes.at("score_terms").path;
    if (path == "refused" || run.is_mixture_of_table()) return;
    const auto data = run.affordable_rows(Quantity::score_terms, 1, path == "fast" ? 10'000 : 500);
    const auto terms = over_rows(run.model(), data, [&](const Tensor& v) {
      const auto [error, variance, curvature] = score_terms(run.model(), v);
      return torch::stack({error, variance, curvature}, 1);
    });
    auto& row = table.rows.emplace_back(1, run.name);
    for (const auto& term : terms.unbind(1)) row.emplace_back(mean_of(term, data.weights));
  });
  report.page.table("terms", table);
  for (const std::string term : {"error", "variance", "curvature"}) {
    Chart chart{"The " + term + " term", "update (steps)", term + " (per row)"};
    for (const auto& run : report.runs)
      add_curves(chart, run, run.settings.at("objective") == "sm" ? term : "sm_" + term);
    report.page.chart("term-" + term, chart);
  }
}

const bool reports_training =
    register_section(10, "curves", add_learning_curves) && register_section(30, "formulas", add_formulas) &&
    register_section(40, "terms", add_theorem_terms) && register_section(150, "settings", add_settings);

}  // namespace
}  // namespace harmonium::detail
