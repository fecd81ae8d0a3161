#include "data/columns.hpp"

#include "data/pictures.hpp"
#include "rows/visible_data.hpp"
#include "runs/questions/asking.hpp"
#include "runs/report/sections.hpp"

// The report's section on a table's columns.
namespace harmonium::detail {
namespace {

std::vector<double> percentages(const Tensor& bins, int64_t count) {
  const auto shares =
      100 * bins.to(torch::kLong).bincount({}, count).to(torch::kDouble) / std::max<int64_t>(1, bins.numel());
  return {shares.data_ptr<double>(), shares.data_ptr<double>() + count};
}

Chart histograms(const std::string& column, const std::string& run, const Tensor& data,
                 const Tensor& samples) {
  const auto low = data.min().item<double>(), range = data.max().item<double>() - low;
  constexpr double most_bins = 24;
  // Whole numbers get bins of whole widths, or some would hold more values than others.
  const bool whole = data.equal(data.round());
  const double step = whole ? std::ceil((range + 1) / most_bins) : std::max(range, 1e-300) / (most_bins - 1);
  const double start = low - (whole ? 0.5 : step / 2);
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

}  // namespace

void add_columns(Report& report) {
  constexpr int64_t most_columns = 60, chains = 2000;
  report.page.section(
      "Columns",
      fmt::format("Each column's distribution in the data and in the model. The samples are the "
                  "last states of {} chains, which ran until they had mixed. The first {} columns are shown.",
                  chains, most_columns));
  report.for_each_energy([&](const ReportedRun& run) {
    const auto& steps = run.saved.preprocessing;
    const auto columns = Columns::of(steps);
    const auto& layer = run.model().visible_layer();
    const auto count = std::min(most_columns, file_columns(run.model().modelled_layer()));
    if (!columns && (steps.column_names().empty() || file_columns(layer) > most_columns ||
                     picture_shape(steps.input_shape())))
      return;
    const auto samples =
        as_raw(run.saved, run.samples(chains, std::min<int64_t>(300, report.spec.steps), report.spec.seed));
    const auto data = as_raw(run.saved, run.observed).values.to(torch::kDouble);
    ResultTable categories{{"column", "category", "data (%)", run.name + " (%)"}};
    for (int64_t column = 0; column < std::min(count, data.size(1)); ++column) {
      auto given = data.select(1, column);
      given = given.masked_select(given.isfinite());
      const auto drawn = samples.values.select(1, column).to(torch::kDouble);
      const auto& name = samples.column_names[column];
      if (given.numel() == 0) continue;
      if (!columns || column >= columns->count() || columns->kind(column) != Columns::Kind::category) {
        report.page.chart(fmt::format("column-{}-{}", run.index + 1, column),
                          histograms(name, run.name, given, drawn));
        continue;
      }
      for (const auto& value : columns->values(column).unbind()) {
        const auto share = [&](const Tensor& cells) {
          return std::round(1000 * (cells == value).to(torch::kDouble).mean().item<double>()) / 10;
        };
        categories.rows.push_back(
            {name, cell_of(samples, column, value.item<double>()), share(given), share(drawn)});
      }
    }
    report.page.table(fmt::format("categories-{}", run.index + 1), categories);
  });
}

}  // namespace harmonium::detail
