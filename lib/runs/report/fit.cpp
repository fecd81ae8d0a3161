#include "rows/training_rows.hpp"
#include "runs/report/sections.hpp"
#include "runs/statistics/assessing.hpp"

// The report's section on tests of fit.
namespace harmonium::detail {
namespace {

void add_assessment(Report& report) {
  report.page.section(
      "Tests of fit",
      "A small p-value says that the rows are unlikely to come from the model. The tables name the columns "
      "and "
      "the pairs that fit worst, by z in standard errors. Their p-values allow for the search.");
  report.for_each_energy([&](const ReportedRun& run) {
    run.require_density();
    if (run.data.training.rows() > 0) note_training_rows(run.model(), run.data.training);
    const auto& layer = run.model().visible_layer();
    constexpr int64_t most_columns = 2000;
    if (width(layer) > most_columns) throw Error("left out, since the rows are so wide; run assess");
    const auto rows =
        run.affordable_rows(layer.front().units.discrete() ? Quantity::flip_differences : Quantity::score, 2,
                            std::max<int64_t>(500, 500'000 / width(layer)));
    if (run.measures_training_rows) note_training_rows(run.model(), rows);
    const auto found = assess(run.model(), rows, {.seed = report.spec.seed});
    report.page.note(fmt::format("{}: {}.", run.name, verdict_of(found)));
    if (!found.warning.empty()) report.page.note(fmt::format("{}: {}.", run.name, found.warning));
    report.page.table(fmt::format("misfit-{}", run.index + 1),
                      misfits_of(found, names_of_columns(run.saved)));
  });
}

const bool reports_fit = register_section(115, "assess", add_assessment);

}  // namespace
}  // namespace harmonium::detail
