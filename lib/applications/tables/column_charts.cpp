#include "data/coded_columns.hpp"

#include "applications/tables/conditional_query.hpp"
#include "data/patches.hpp"
#include "rows/visible_data.hpp"
#include "runs/report/sections.hpp"

// The report's section on a table's columns.
namespace harmonium::detail {
namespace {

std::vector<double> percentages(const Tensor& bins, int64_t count) {
  const auto rows = bins.to(torch::kLong).bincount({}, count).to(torch::kDouble);
  const auto shares = 100 * rows * (rows >= fewest_rows_shown) / std::max<int64_t>(1, bins.numel());
  return {shares.data_ptr<double>(), shares.data_ptr<double>() + count};
}

/// The bins have round edges, and one of very few rows is drawn as empty, so the chart shows no row's own
/// value.
Chart histograms(const std::string& column, const std::string& run, const Tensor& data,
                 const Tensor& samples) {
  const auto sorted = std::get<0>(data.sort());
  const auto few = std::min(fewest_rows_shown - 1, (sorted.numel() - 1) / 2);
  const auto low = sorted[few].item<double>(), range = sorted[-1 - few].item<double>() - low;
  constexpr double most_bins = 24;
  // Whole numbers get bins of whole widths, or some would hold more values than others.
  const bool whole = data.equal(data.round());
  const double least = std::max({range / most_bins, whole ? 1.0 : 0.0, range > 0 ? 0 : std::abs(low) + 1}),
               power = std::pow(10, std::floor(std::log10(least)));
  const double step = power * std::ceil(least / power),
               start = step * std::floor(low / step) - (whole ? 0.5 : 0);
  const auto count = static_cast<int64_t>((low + range - start) / step) + 1;
  Chart chart{column, column + " (the data's units)", "share of rows (%)"};
  for (const auto& [name, values] : {std::pair<std::string, Tensor>("data", data), {run, samples}}) {
    Chart::Series line{name, {}, {}, chart.series.size()};
    for (const double share : percentages(((values - start) / step).floor().clamp(0, count - 1), count)) {
      line.x.push_back(start + step * (static_cast<double>(line.x.size()) + 0.5));
      line.y.push_back({share});
    }
    chart.series.push_back(line);
  }
  return chart;
}

Tensor without_holes(const Tensor& cells) { return cells.masked_select(cells.isfinite()).to(torch::kDouble); }

void add_columns(Report& report) {
  constexpr int64_t most_columns = 60, chains = 2000;
  report.page.section("Columns",
                      fmt::format("Each column's distribution in the data and in {} samples of the model. A "
                                  "bin of under {} rows is drawn as empty. The first {} columns are shown.",
                                  chains, fewest_rows_shown, most_columns));
  report.for_each_energy([&](const ReportedRun& run) {
    const auto& steps = run.saved.preprocessing;
    const auto columns = Columns::of(steps);
    const auto& layer = run.model().visible_layer();
    const auto count = std::min(most_columns, file_columns(run.model().modelled_layer()));
    if (!columns && (steps.column_names().empty() || file_columns(layer) > most_columns ||
                     picture_shape(steps.input_shape())))
      return;
    const auto codes = run.samples(chains, std::min<int64_t>(300, report.spec.steps), report.spec.seed);
    const auto samples = as_raw(run.saved, codes);
    const auto data = columns ? columns->rounded(steps.invert(run.observed)) : steps.invert(run.observed);
    ResultTable categories{{"column", "category", "data (%)", run.name + " (%)"}};
    for (int64_t column = 0; column < std::min(count, data.size(1)); ++column) {
      const auto& name = samples.column_names[column];
      if (!columns || column >= columns->count() || columns->kind(column) != Columns::Kind::category) {
        if (const auto given = without_holes(data.select(1, column)); given.numel() > 0)
          report.page.chart(
              fmt::format("column-{}-{}", run.index + 1, column),
              histograms(name, run.name, given, without_holes(samples.values.select(1, column))));
        continue;
      }
      for (double state = 0; const auto& category : category_names(*columns, column)) {
        const auto share = [&](const Tensor& rows) {
          return std::round(1000 * (without_holes(rows.select(1, column)) == state)
                                       .to(torch::kDouble)
                                       .mean()
                                       .item<double>()) /
                 10;
        };
        categories.rows.push_back({name, category, share(run.observed), share(codes)});
        ++state;
      }
    }
    report.page.table(fmt::format("categories-{}", run.index + 1), categories);
  });
}

const bool reports_column_charts = register_section(50, "columns", add_columns);

}  // namespace
}  // namespace harmonium::detail
