#include <c10/util/accumulate.h>
#include <torch/utils.h>

#include "applications/pictures/tiles.hpp"
#include "data/coded_columns.hpp"
#include "data/patches.hpp"
#include "harmonium/autoencoder.hpp"
#include "harmonium/measurements.hpp"
#include "rows/visible_data.hpp"
#include "runs/report/sections.hpp"

// The report's sections that show rows and filters.
namespace harmonium::detail {
namespace {

Tensor some_rows(const ReportedRun& run, int64_t count) {
  auto generator = make_generator(0);
  return VisibleData(run.model(), run.data.test).draw(count, generator);
}

Tensor raw_rows(const ReportedRun& run, const Tensor& v) {
  return run.saved.preprocessing.invert(to_file_columns(run.model().visible_layer(), v));
}

bool has_pictures(const ReportedRun& run) {
  return picture_shape(run.saved.preprocessing.input_shape()).has_value();
}

Chart::Series points(const std::string& name, const Tensor& rows, size_t colour) {
  Chart::Series series{name, {}, {}, colour, 0, /*joined=*/false};
  for (const auto& row : rows.unbind()) {
    series.x.push_back(row[0].item<double>());
    series.y.push_back({row[1].item<double>()});
  }
  return series;
}

/// Pictures as tiles, points by their first two columns, and anything else as a matrix of rows.
void show(Report& report, const ReportedRun& run, const std::string& what, const Tensor& data,
          const Tensor& made, bool paired) {
  const auto name = fmt::format("{}-{}", what, run.index + 1);
  const auto& columns = run.saved.preprocessing.column_names();
  if (!has_pictures(run) && made.size(1) >= 2 && !run.model().visible_layer().front().units.discrete()) {
    const auto axis = [&](size_t i) {
      return (i < columns.size() ? columns[i] : fmt::format("column {}", i)) + " (the data's units)";
    };
    report.page.chart(
        name, {"Data and " + what, axis(0), axis(1), {points("data", data, 0), points(run.name, made, 1)}});
    return;
  }
  const auto rows = paired ? torch::stack({data, made}, 1).flatten(0, 1) : made;
  const auto& shape = run.saved.preprocessing.input_shape();
  report.page.picture(
      name, run.name,
      draw_rows(has_pictures(run) ? rows.slice(1, 0, c10::multiply_integers(shape)) : rows, shape, false));
}

void add_filters(Report& report) {
  report.page.section("Filters",
                      "Each unit's weights, mapped back through any whitening, with the most active unit "
                      "first. Grey is zero and "
                      "white is positive. Where rows are not pictures, a unit is a line of the matrix.");
  for (const auto& run : report.runs) {
    for (const auto& [parameter, picture] :
         draw_filters(run.saved, run.data.test.rows() > 0 ? some_rows(run, 1000) : Tensor())) {
      report.page.picture(fmt::format("filters-{}-{}", run.index + 1, parameter),
                          fmt::format("{}: {}", run.name, parameter), picture);
    }
  }
}

void add_samples(Report& report) {
  report.page.section(
      "Samples",
      "The last states of separate chains, which ran until they had mixed unless a note says otherwise.");
  report.for_each_energy([&](const ReportedRun& run) {
    if (Columns::of(run.saved.preprocessing)) return;  // Its columns have a section of their own.
    const int64_t count = has_pictures(run) || width(run.model().visible_layer()) > 10 ? 100 : 400;
    auto chains = short_chains_of(run.name);
    if (chains) {
      std::tie(chains->count, chains->seed) = std::pair(count, report.spec.seed);
      report.page.note(
          fmt::format("{}: the ends of {} Langevin steps from noise, as in training. These short chains make "
                      "no Metropolis test, so they are no samples of the model's density.",
                      run.name, chains->steps));
    }
    const auto samples = chains ? draw_samples(run.model(), *chains).v
                                : run.samples(count, report.spec.steps, report.spec.seed);
    show(report, run, "samples", raw_rows(run, some_rows(run, count)),
         run.saved.preprocessing.invert(samples), false);
  });
}

void add_reconstructions(Report& report) {
  report.page.section("Reconstructions", "Rows of data, each followed by E[v|h] at h = E[h|v].");
  report.for_each_measured([&](const ReportedRun& run) {
    if (run.model().hidden_layer().empty() || Columns::of(run.saved.preprocessing)) return;
    const torch::NoGradGuard no_gradients;
    const auto v = some_rows(run, 50);
    show(report, run, "reconstructions", raw_rows(run, v), raw_rows(run, reconstruct(run.model(), v)), true);
  });
}

const bool reports_row_pictures = register_section(60, "filters", add_filters) &&
                                  register_section(70, "samples", add_samples) &&
                                  register_section(80, "reconstructions", add_reconstructions);

}  // namespace
}  // namespace harmonium::detail
