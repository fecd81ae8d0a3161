#include "sweeps/selection.hpp"

namespace harmonium::detail {
namespace {

/// The cells that the grid does not name, by their flags and their data. A value may have been spelled
/// otherwise when they were begun, as 1e-3 for 0.001.
std::map<std::pair<Words, std::string>, Path> other_cells(const Path& cells,
                                                          const std::map<std::string, Path>& named) {
  std::map<std::pair<Words, std::string>, Path> others;
  std::error_code missing;
  for (const auto& entry : std::set<Path>(std::filesystem::directory_iterator(cells, missing), {})) {
    if (named.contains(entry.filename())) continue;
    try {
      const auto record = CellRecord::read(entry);
      if (!record.flags.empty()) others.try_emplace({defining(record.flags), record.data}, entry);
    } catch (const Error& error) {
      warn(fmt::format("{} is passed over: {}", entry.string(), error.what()));
    }
  }
  return others;
}

}  // namespace

Cells::Cells(const Grid& grid, const DataStamps& stamps, const Path& folder) : grid_(grid), stamps_(stamps) {
  for (const auto& setting : grid.settings) {
    for (const auto seed : grid.seeds)
      folders_[cell_name(setting, seed)] = folder / "cells" / cell_name(setting, seed);
  }
  const auto others = other_cells(folder / "cells", folders_);
  for (const auto& setting : grid.settings) {
    for (const auto seed : grid.seeds) {
      const auto name = cell_name(setting, seed);
      if (!others.empty() && !std::filesystem::exists(folders_[name])) {
        const auto same =
            others.find({defining(flags_of(grid.run_of(setting, seed))), stamps.of(setting).training});
        if (same != others.end()) folders_[name] = same->second;
      }
      records_[name] = CellRecord::read(folders_[name]);
    }
  }
}

std::pair<Estimate, size_t> Cells::mean(const Setting& setting, const Measure& measure,
                                        const std::string& split, size_t seeds) const {
  std::vector<double> values;
  for (size_t i = 0; i < seeds; ++i) {
    const double value = record(setting, grid_.seeds[i]).value(split, measure.key());
    if (std::isfinite(value)) values.push_back(value);
  }
  auto estimate = mean_with_error(values);
  // Annealings of like models err alike, so their error does not shrink with the number of seeds.
  if (const double own = error_of_log_z(setting, measure, seeds); own > 0)
    estimate.error = std::hypot(values.size() > 1 ? estimate.error : 0, own);
  return {estimate, values.size()};
}

double Cells::error_of_log_z(const Setting& setting, const Measure& measure, size_t seeds) const {
  double squares = 0, count = 0;
  for (size_t i = 0; i < seeds; ++i) {
    const double error = record(setting, grid_.seeds[i]).error(measure.key());
    squares += error * error;
    count += error > 0 ? 1 : 0;
  }
  return count > 0 ? std::sqrt(squares / count) : 0;
}

std::pair<Estimate, size_t> Cells::mean(const Choice& choice, bool test) const {
  if (choice.best == nullptr) return {{NAN, NAN}, 0};
  return mean(*choice.best, *choice.measure, test ? stamps_.of(*choice.best).test_split : "validation",
              grid_.seeds.size());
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

std::vector<Selection> Cells::selections() const {
  std::vector<Selection> all;
  for (const auto& choice : choose()) {
    const auto& [row, measure, best] = choice;
    auto& selection = all.emplace_back(best != nullptr ? *best : row, measure->name,
                                       mean(choice, false).first, mean(choice, true).first);
    for (const auto& key : grid_.keys) selection.setting.try_emplace(key);
    for (const auto seed : grid_.seeds) {
      if (best != nullptr && record(*best, seed).trained) selection.runs.push_back(folder_of(*best, seed));
    }
  }
  return all;
}

bool Cells::has_annealed() const {
  return std::ranges::any_of(records_, [](const auto& cell) {
    return std::ranges::any_of(cell.second.errors, [](const auto& entry) { return entry.second > 0; });
  });
}

ResultTable Cells::results() const {
  auto searched = grid_.keys;
  std::erase_if(searched,
                [&](const std::string& key) { return std::ranges::count(grid_.compared, key) > 0; });
  ResultTable table{grid_.compared};
  table.header.emplace_back("measure");
  table.header.insert(table.header.end(), searched.begin(), searched.end());
  table.header.insert(table.header.end(), {"seeds", "validation", "test"});
  if (has_annealed()) table.header.emplace_back("error of log Z");
  for (const auto& choice : choose()) {
    const auto& [row, measure, best] = choice;
    auto& line = table.rows.emplace_back();
    for (const auto& key : grid_.compared) line.emplace_back(row.at(key));
    line.emplace_back(measure->name);
    for (const auto& key : searched) line.emplace_back(best != nullptr ? best->at(key) : "");
    const auto [validation, seeds] = mean(choice, false);
    const auto [test, tested_seeds] = mean(choice, true);
    line.insert(line.end(), {static_cast<double>(tested_seeds > 0 ? tested_seeds : seeds), validation, test});
    const double error = best != nullptr ? error_of_log_z(*best, *measure, grid_.seeds.size()) : 0;
    if (has_annealed()) line.emplace_back(error > 0 ? error : NAN);
  }
  return table;
}

ResultTable Cells::listing() const {
  ResultTable table{grid_.keys};
  table.header.insert(table.header.end(), {"seed", "state", "seconds"});
  for (const auto& measure : grid_.measures)
    table.header.insert(table.header.end(), {"validation " + measure.name, "test " + measure.name});
  if (has_annealed()) table.header.emplace_back("error of log Z");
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
      const auto loglik = std::ranges::find(grid_.measures, "loglik", &Measure::name);
      if (has_annealed()) line.emplace_back(loglik != grid_.measures.end() ? cell.error(loglik->key()) : NAN);
      line.emplace_back("cells/" + folder_of(setting, seed).filename().string());
    }
  }
  return table;
}

}  // namespace harmonium::detail
