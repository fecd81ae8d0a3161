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

void add_settings(Report& report);
void add_learning_curves(Report& report);
void add_formulas(Report& report);
void add_theorem_terms(Report& report);

void add_columns(Report& report);
void add_couplings(Report& report);

void add_filters(Report& report);
void add_samples(Report& report);
void add_reconstructions(Report& report);
void add_restoration(Report& report);

void add_likelihoods(Report& report);
void add_losses(Report& report);
void add_classification(Report& report);
void add_denoising(Report& report);
void add_novelty(Report& report);

}  // namespace harmonium::detail
