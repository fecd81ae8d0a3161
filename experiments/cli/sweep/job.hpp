#pragma once

#include <optional>

#include "sweep/grid.hpp"

namespace harmonium::cli {

/// A cell to train, if it is not yet, and then to measure. Each job runs in a process of its own, which is
/// this program started again with the job in its environment, so that a crash takes no other cell with it.
struct Job {
  std::string folder;
  Words flags;
  std::string data;   ///< `DataStamp::training`
  Words placement;    ///< The typed --threads and --device, which win over the flags.
  std::string split;  ///< "validation", or `DataStamp::test_split`
  std::vector<Measure> measures;
  std::string test;
  std::string test_labels;

  /// "NAME=VALUE" for the environment.
  std::string variable() const;
  static Job from(const std::string& variable);
};

/// The job that this process was started for, if any.
std::optional<Job> assigned_job();

/// Returns the exit status. Divergence is a result, not an error.
int carry_out(const Job& job, const std::string& default_model);

}  // namespace harmonium::cli
