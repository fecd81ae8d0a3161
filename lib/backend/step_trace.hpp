#pragma once

#include <functional>

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// All that a graph of some work would freeze: its calls of LibTorch and of our kernels, their scalars and
/// shapes, and the addresses of the tensors that it did not make itself. If two runs have equal traces, a
/// graph of one does the work of the other.
class StepTrace {
 public:
  /// Runs `work`. A graph can draw from `generator` and from the device's default one, and from no other.
  StepTrace(const std::function<void()>& work, const Generator& generator);

  /// Why no graph could do this work; empty if one might.
  const std::string& obstacle() const { return obstacle_; }
  bool operator==(const StepTrace& other) const { return facts_ == other.facts_; }

 private:
  class Listener;

  std::vector<uint64_t> facts_;
  std::vector<c10::Storage> outside_;  // Kept, so that no other tensor gets one of their addresses.
  std::string obstacle_;
};

}  // namespace harmonium::detail
