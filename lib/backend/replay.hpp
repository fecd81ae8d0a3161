#pragma once

#include <set>

#include "backend/accelerator.hpp"
#include "backend/step_trace.hpp"
#include "util/value_checks.hpp"

namespace harmonium::detail {

/// A step that is run again and again. On a GPU, once two runs in a row have the same trace and neither has
/// waited for the device, the next is captured as a graph, and later ones replay that. Other steps run as
/// they are. A replay skips the step's C++, so the step must keep all that changes in tensors, and in place.
class RepeatedStep {
 public:
  /// `generator` is the one that the step draws from, and may be undefined.
  RepeatedStep(torch::Device device, Generator generator);

  /// The step's checks of values must be settled within `steps_between_checks` calls.
  void run(const Accelerator::Work& step);
  /// For when other code has run. The graph serves again only after a run has had its trace.
  void doubt() { state_ = State::watching; }
  /// Whether it may still be replayed.
  bool is_hopeful() const;

 private:
  enum class State : uint8_t { watching, ready, replaying };

  void watch(const Accelerator::Work& step);
  void capture(const Accelerator::Work& step);
  void replay();

  torch::Device device_;
  Generator generator_;
  State state_ = State::watching;
  int runs_since_replay_ = 0;
  std::optional<StepTrace> last_;
  std::optional<StepTrace> captured_;
  Accelerator::Work graph_;
  // Each replay writes the numbers that its checks will read into the next row of `log_`.
  int64_t checks_ = 0;
  std::vector<Judge> judges_;
  Tensor log_;
  Tensor row_;
  int64_t replays_ = 0;
};

/// The sweeps of a sampler, which are replayed if there are enough of them to repay a capture.
class Sweeps {
 public:
  Sweeps(torch::Device device, int64_t count, const Generator& generator);

  bool may_replay() const { return repeated_.has_value(); }
  void run(const Accelerator::Work& sweep);
  /// Runs the checks that are waiting, as the last sweep does.
  void settle() { checks_.settle(); }
  /// `state = next`, but in place from the second time on if the sweeps may be replayed.
  void carry(Tensor& state, const Tensor& next);

 private:
  std::optional<RepeatedStep> repeated_;
  int64_t left_;
  PendingChecks checks_;
  std::set<const Tensor*> carried_;
};

}  // namespace harmonium::detail
