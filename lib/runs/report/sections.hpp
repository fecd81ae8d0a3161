#pragma once

#include "harmonium/report.hpp"
#include "runs/report/reported_run.hpp"

namespace harmonium::detail {

struct Report {
  const ReportSpec& spec;
  Observer observer;
  std::vector<ReportedRun> runs;
  Page page;

  /// Calls `add` for each run that has rows to measure. What a model does not allow becomes a note.
  void for_each_measured(const std::function<void(const ReportedRun&)>& add);
  /// The same for those that are not stacks.
  void for_each_energy(const std::function<void(const ReportedRun&)>& add);
};

/// Adds a part to every report. The parts stand in the order of their places, and --skip takes their names.
bool register_section(int place, const std::string& name, void (*add)(Report& report));

}  // namespace harmonium::detail
