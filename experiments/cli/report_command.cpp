#include "commands.hpp"
#include "report_sections.hpp"

namespace harmonium::cli {

void Report::for_each_measured(const std::function<void(const ReportedRun&)>& add) {
  for (const auto& run : runs) {
    try {
      if (run.data.test.rows() > 0) add(run);
    } catch (const Error& error) {
      page.note(fmt::format("{}: {}.", run.name, error.what()));
    }
  }
}

Outcome report_command(const Arguments& arguments) {
  const std::vector<std::pair<std::string, void (*)(Report&)>> sections{
      {"curves", add_learning_curves},
      {"terms", add_theorem_terms},
      {"filters", add_filters},
      {"samples", add_samples},
      {"reconstructions", add_reconstructions},
      {"restore", add_restoration},
      {"loglik", add_likelihoods},
      {"losses", add_losses},
      {"classify", add_classification},
      {"denoise", add_denoising},
      {"novelty", add_novelty},
      {"settings", add_settings}};
  require_extension("--out", arguments.out, {".html"});
  const auto names = detail::keys(sections);
  for (const auto& name : arguments.skipped_sections) {
    if (std::ranges::count(names, name) == 0)
      detail::fail("the report has no section '{}' to skip; it has {}", name, fmt::join(names, ", "));
  }

  Report report{arguments, {}, detail::Page("Harmonium report")};
  detail::ResultTable overview{{"run", "model", "objective", "data", "measured on"}};
  for (const auto& folder : arguments.folders) {
    auto& run = report.runs.emplace_back(
        detail::naming_file(folder, [&] { return ReportedRun(folder, arguments, report.runs.size()); }));
    if (run.data.test.rows() == 0) warn(fmt::format("rows to measure {} on: {}", folder, run.data_note));
    overview.rows.push_back(
        {run.name, run.settings["model"], run.settings["objective"], run.settings["data"], run.data_note});
  }
  report.page.section("Runs", "");
  report.page.table("runs", overview);
  for (const auto& [name, add] : sections) {
    if (std::ranges::count(arguments.skipped_sections, name) > 0) continue;
    fmt::print(stderr, "report: {}\n", name);
    add(report);
  }
  const auto folder = report.page.write(arguments.out);
  return {{{"out", arguments.out}, {"files", folder.string()}},
          fmt::format("figures and tables are in {}\nthe report is {}\n", folder.string(), arguments.out)};
}

}  // namespace harmonium::cli
