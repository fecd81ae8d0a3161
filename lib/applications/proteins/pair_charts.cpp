#include "applications/proteins/pairs.hpp"

#include "data/raw_table.hpp"
#include "derive/stack.hpp"
#include "model/layer.hpp"
#include "rows/visible_data.hpp"
#include "runs/report/sections.hpp"

// The report's section on pairs of units.
namespace harmonium::detail {
namespace {

Tensor as_cells(const Tensor& pairs, int64_t count) {
  const auto cells =
      torch::zeros({count, count}, torch::kBool).index_put_({pairs.select(1, 0), pairs.select(1, 1)}, true);
  return cells | cells.t();
}

void add_contact_map(Report& report, const ReportedRun& run, const Tensor& scores) {
  const auto sites = scores.size(0);
  const auto& residues = run.saved.preprocessing.origin().sites;
  const auto top = top_pairs(scores, residues), predicted = as_cells(top, sites);
  const auto known =
      report.spec.structure.empty() ? Tensor() : read_contacts(report.spec.structure, residues, sites);
  report.page.contact_map(fmt::format("contacts-{}", run.index + 1),
                          known.defined()
                              ? fmt::format("{}: {} of the top {} pairs are contacts", run.name,
                                            (predicted & known).sum().item<int64_t>() / 2, top.size(0))
                              : fmt::format("{}: the top {} pairs", run.name, top.size(0)),
                          predicted, known, site_numbers(residues, sites));
}

void add_network(Report& report, const ReportedRun& run, const Tensor& scores) {
  const auto count = scores.size(0);
  const auto names = named_rows(run.saved.preprocessing, scores).column_names;
  const auto all = scores.triu(1).nonzero();
  const auto order = scores.index({all.select(1, 0), all.select(1, 1)}).abs().argsort(true, 0, true);
  const auto shown = all.index_select(0, order.slice(0, 0, 3 * count));
  report.page.network(
      fmt::format("network-{}", run.index + 1),
      fmt::format("{}: the strongest {} of {} couplings", run.name, shown.size(0), all.size(0)), names,
      scores * as_cells(shown, count));
  ResultTable edges{{"unit", "other unit", "coupling in " + run.name}};
  constexpr int64_t most_listed = 15;
  for (const auto& edge : shown.slice(0, 0, most_listed).unbind()) {
    const auto i = edge[0].item<int64_t>(), j = edge[1].item<int64_t>();
    edges.rows.push_back({names[i], names[j], scores[i][j].item<double>()});
  }
  report.page.table(fmt::format("edges-{}", run.index + 1), edges);
}

void add_couplings(Report& report) {
  report.page.section(
      "Couplings",
      "A contact map shows the pairs of sites that score highest, of those more than 4 apart: twice "
      "as many as there are sites. In a network, a wider line is a stronger coupling.");
  for (const auto& run : report.runs) {
    if (is_stack(run.model())) continue;
    const auto units = uniform_discrete_units(run.model().visible_layer());
    constexpr int64_t most_nodes = 200;
    const bool aligned = run.saved.preprocessing.origin().sites.has_value() ||
                         (units && units->states > 1 && !report.spec.structure.empty());
    const auto& layer = run.model().visible_layer();
    const bool is_network =
        (is_network_of_table(run.saved) || (units ? units->states == 1 : all_units(layer, is_angle))) &&
        run.model().hidden_layer().empty() && file_columns(layer) <= most_nodes;
    if (!(units && aligned) && !is_network) continue;
    Tensor scores;
    try {
      scores = scores_of(run.saved, aligned ? Dataset() : run.data.test, report.observer);
    } catch (const Error& error) {
      report.page.note(fmt::format("{}: {}.", run.name, error.what()));
      continue;
    }
    (aligned ? add_contact_map : add_network)(report, run, scores);
  }
}

const bool reports_pair_charts = register_section(20, "couplings", add_couplings);

}  // namespace
}  // namespace harmonium::detail
