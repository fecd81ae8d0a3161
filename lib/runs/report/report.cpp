#include "derive/stack.hpp"
#include "harmonium/sampled.hpp"
#include "runs/report/sections.hpp"
#include "terminal/observer.hpp"

namespace harmonium {
namespace {

using Section = std::pair<std::string, void (*)(detail::Report&)>;

std::map<int, Section>& registered_sections() {
  static std::map<int, Section> all;
  return all;
}

}  // namespace

bool detail::register_section(int place, const std::string& name, void (*add)(Report& report)) {
  return registered_sections().try_emplace(place, name, add).second;
}

void detail::Report::for_each_measured(const std::function<void(const ReportedRun&)>& add) {
  for (const auto& run : runs) {
    try {
      if (run.data.test.rows() > 0) add(run);
    } catch (const Error& error) {
      page.note(fmt::format("{}: {}.", run.name, error.what()));
    }
  }
}

void detail::Report::for_each_energy(const std::function<void(const ReportedRun&)>& add) {
  for_each_measured([&](const ReportedRun& run) {
    if (!is_stack(run.model())) add(run);
  });
}

std::filesystem::path write_report(const ReportSpec& spec, const Observer& observer) {
  using namespace detail;
  std::vector<Section> sections;
  for (const auto& [place, section] : registered_sections()) sections.push_back(section);
  const auto names = keys(sections);
  for (const auto& name : spec.skip) {
    if (std::ranges::count(names, name) == 0)
      fail("the report has no section '{}' to skip; it has {}", name, fmt::join(names, ", "));
  }

  Report report{spec, completed(observer), {}, Page("Harmonium report")};
  ResultTable overview{{"run", "model", "objective", "data", "measured on"}};
  for (const auto& folder : spec.runs) {
    auto& run = report.runs.emplace_back(
        naming_file(folder, [&] { return ReportedRun(folder, spec, report.runs.size()); }));
    if (run.data.test.rows() == 0) warn(fmt::format("rows to measure {} on: {}", folder, run.data_note));
    overview.rows.push_back(
        {run.name, run.settings["model"], run.settings["objective"], run.settings["data"], run.data_note});
  }
  report.page.section("Runs", "");
  report.page.table("runs", overview);
  for (const auto& run : report.runs) {
    if (is_exact(run.model())) continue;
    report.page.note(
        run.name +
        " is not exact, since its hidden units cannot be summed out. Its hidden means are those of mean "
        "field, its log-likelihood is a lower bound, and its free energies are upper bounds.");
  }
  for (const auto& [name, add] : sections) {
    if (std::ranges::count(spec.skip, name) > 0) continue;
    report.observer.on_message("report: " + name);
    add(report);
  }
  return report.page.write(spec.out);
}

}  // namespace harmonium
