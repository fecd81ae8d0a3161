#pragma once

#include "sweeps/grid.hpp"

namespace harmonium::detail {

/// A cell to train, if it is not yet, and then to measure.
struct Job {
  std::string folder;
  Words flags;
  std::string data;   ///< `DataStamp::training`
  Words placement;    ///< The sweep's --threads and --device, which win over the flags.
  std::string split;  ///< "validation", or `DataStamp::test_split`
  std::vector<Measure> measures;
  // What a run's spec holds that is no flag of `train`.
  std::string test;
  std::string test_labels;
  std::string default_model;
  int reader = latest_reader;  ///< As in ReadOptions.

  std::string text() const;
  static Job from(const std::string& text);
};

/// Returns false if it was stopped. Divergence is a result, not an error.
bool carry_out(const Job& job, const Observer& observer);

}  // namespace harmonium::detail
