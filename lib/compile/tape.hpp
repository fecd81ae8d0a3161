#pragma once

#include "compile/schedule.hpp"

namespace harmonium::detail {

/// A flat list of steps, each compiled for one back end.
class Tape {
 public:
  Tape(const Backend& backend, std::vector<const Node*> results, const Nodes& given = {},
       const Tracked& tracked = {});

  void run(Phase phase, Frame& frame) const;
  /// The phases on and after the rows. The rows go in chunks if a batched tangent of them all would be too
  /// large.
  void run_on_rows(Frame& frame) const;
  /// How many of these rows fit in one chunk.
  int64_t chunk_of(int64_t rows, torch::Device device) const;

  const std::vector<const Node*>& results() const { return results_; }
  bool stores(const Node* node) const;
  /// A line for each step.
  std::string text() const;

 private:
  std::vector<const Node*> results_;
  std::vector<ScheduledStep> steps_;
  std::vector<Kernel> kernels_;
  int64_t largest_ = 0;  // The entries for each row of a batched tangent that is stored.
};

}  // namespace harmonium::detail
