#include "sweep/selection.hpp"

#include "evaluation/rows.hpp"

namespace harmonium::cli {

Cells::Cells(const Grid& grid, const DataStamps& stamps, detail::Path folder)
    : grid_(grid), stamps_(stamps), folder_(std::move(folder)) {
  for (const auto& setting : grid.settings) {
    for (const auto seed : grid.seeds)
      records_[cell_name(setting, seed)] = CellRecord::read(folder_of(setting, seed));
  }
}

std::pair<Estimate, size_t> Cells::mean(const Setting& setting, const Measure& measure,
                                        const std::string& split, size_t seeds) const {
  std::vector<double> values;
  for (size_t i = 0; i < seeds; ++i) {
    const double value = record(setting, grid_.seeds[i]).value(split, measure.key());
    if (std::isfinite(value)) values.push_back(value);
  }
  return {values.empty() ? Estimate{NAN, NAN} : detail::mean_of(torch::tensor(values, torch::kDouble)),
          values.size()};
}

std::vector<Cells::Choice> Cells::choose() const {
  const auto row_of = [&](const Setting& setting) {
    Setting row;
    for (const auto& key : grid_.compared) row[key] = setting.at(key);
    return row;
  };
  std::vector<Choice> choices;
  std::set<Setting> rows;
  for (const auto& first : grid_.settings) {
    const auto row = row_of(first);
    if (!rows.insert(row).second) continue;
    for (const auto& measure : grid_.measures) {
      const auto& judge =
          grid_.select.empty() ? measure : *std::ranges::find(grid_.measures, grid_.select, &Measure::name);
      auto& choice = choices.emplace_back(row, &measure, nullptr);
      double least = INFINITY;
      for (const auto& setting : grid_.settings) {
        if (row_of(setting) != row) continue;
        const auto [estimate, seeds] = mean(setting, judge, "validation", grid_.search_seeds);
        const double cost = judge.higher_is_better() ? -estimate.value : estimate.value;
        if (seeds < grid_.search_seeds || cost >= least) continue;
        least = cost;
        choice.best = &setting;
      }
    }
  }
  return choices;
}

detail::ResultTable Cells::results() const {
  auto searched = grid_.keys;
  std::erase_if(searched,
                [&](const std::string& key) { return std::ranges::count(grid_.compared, key) > 0; });
  detail::ResultTable table{grid_.compared};
  table.header.emplace_back("measure");
  table.header.insert(table.header.end(), searched.begin(), searched.end());
  table.header.insert(table.header.end(), {"seeds", "validation", "test"});
  for (const auto& [row, measure, best] : choose()) {
    auto& line = table.rows.emplace_back();
    for (const auto& key : grid_.compared) line.emplace_back(row.at(key));
    line.emplace_back(measure->name);
    for (const auto& key : searched) line.emplace_back(best != nullptr ? best->at(key) : "");
    const auto over_seeds = [&](const std::string& split) {
      return best != nullptr ? mean(*best, *measure, split, grid_.seeds.size())
                             : std::pair(Estimate{NAN, NAN}, size_t{0});
    };
    const auto [validation, seeds] = over_seeds("validation");
    const auto [test, tested_seeds] = over_seeds(best != nullptr ? stamps_.of(*best).test_split : "");
    line.insert(line.end(), {static_cast<double>(tested_seeds > 0 ? tested_seeds : seeds), validation, test});
  }
  return table;
}

detail::ResultTable Cells::listing() const {
  detail::ResultTable table{grid_.keys};
  table.header.insert(table.header.end(), {"seed", "state", "seconds"});
  for (const auto& measure : grid_.measures)
    table.header.insert(table.header.end(), {"validation " + measure.name, "test " + measure.name});
  table.header.emplace_back("folder");
  for (const auto& setting : grid_.settings) {
    for (const auto seed : grid_.seeds) {
      if (!std::filesystem::exists(folder_of(setting, seed))) continue;
      const auto& cell = record(setting, seed);
      auto& line = table.rows.emplace_back();
      for (const auto& key : grid_.keys) line.emplace_back(setting.at(key));
      line.insert(line.end(), {std::to_string(seed),
                               cell.trained            ? "trained"
                               : cell.diverged.empty() ? "unfinished"
                                                       : "diverged",
                               cell.trained ? cell.seconds : NAN});
      for (const auto& measure : grid_.measures)
        line.insert(line.end(), {cell.value("validation", measure.key()),
                                 cell.value(stamps_.of(setting).test_split, measure.key())});
      line.emplace_back("cells/" + cell_name(setting, seed));
    }
  }
  return table;
}

}  // namespace harmonium::cli
