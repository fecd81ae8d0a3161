#include "backend/replay.hpp"

#include <c10/util/ScopeExit.h>

#include <c10/util/env.h>
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

/// A loop inside a step is part of that step's graph.
thread_local bool inside_a_step = false;

/// The checks that `work` makes wait in the result.
PendingChecks checks_of_step(const Accelerator::Work& work) {
  PendingChecks checks;
  const CheckTiming later(CheckTiming::dropped() ? nullptr : &checks);
  const auto end = c10::make_scope_exit([] { inside_a_step = false; });
  inside_a_step = true;
  work();
  return checks;
}

constexpr int most_watched_runs = 8;

}  // namespace

RepeatedStep::RepeatedStep(torch::Device device, Generator generator)
    : device_(device), generator_(std::move(generator)) {}

bool RepeatedStep::is_hopeful() const {
  return Accelerator::of(device_) != nullptr && !inside_a_step && runs_since_replay_ < most_watched_runs;
}

void RepeatedStep::run(const Accelerator::Work& step) {
  if (state_ == State::replaying) return replay();
  if (state_ == State::ready) return capture(step);
  if (is_hopeful()) return watch(step);
  graph_ = nullptr;  // Its memory is of no more use.
  captured_.reset();
  step();
}

void RepeatedStep::watch(const Accelerator::Work& step) {
  ++runs_since_replay_;
  const auto before = std::exchange(last_, std::nullopt);
  bool waits = false;
  auto checks = checks_of_step(
      [&] { waits = Accelerator::of(device_)->waits_during([&] { last_.emplace(step, generator_); }); });
  checks_ = checks.size();
  checks.pass_on();
  const auto obstacle = waits ? "waits for the device" : last_.value().obstacle();
  if (!obstacle.empty()) last_.reset();
  if (last_ && last_ == before) state_ = State::ready;
  if (last_ && last_ == captured_) state_ = State::replaying;
  if (state_ == State::watching && !is_hopeful() && c10::utils::get_env("HARMONIUM_EXPLAIN_GRAPHS") == "1")
    warn("a step has no graph, because it " +
         (obstacle.empty() ? "changes, or its epochs are too short" : obstacle));
}

void RepeatedStep::capture(const Accelerator::Work& step) {
  graph_ = nullptr;
  captured_.reset();
  state_ = State::watching;
  try {
    // These must not lie in the graph's own memory, where a replay would overwrite them.
    log_ = at::empty({steps_between_checks, checks_}, at::device(device_).dtype(torch::kDouble));
    row_ = at::zeros({1}, log_.options().dtype(torch::kLong));
    replays_ = 0;
    const auto work = [&] {
      const auto [numbers, judges] = checks_of_step([&] { captured_.emplace(step, generator_); }).take();
      if (captured_ != last_ || std::ssize(judges) != checks_) fail("it has changed since the step before");
      judges_ = judges;
      if (judges.empty()) return;
      log_.index_copy_(0, row_, numbers.to(torch::kDouble).unsqueeze(0));
      row_.add_(1).remainder_(steps_between_checks);
    };
    graph_ = Accelerator::of(device_)->capture(work, generator_, device_);
  } catch (const std::exception& reason) {
    // Nothing has run on the device. If the fault is the step's own, it comes again.
    captured_.reset();
    runs_since_replay_ = most_watched_runs;
    step();
    return warn(
        fmt::format("a step could not be captured as a graph, so it is slower: {}", message_of(reason)));
  }
  state_ = State::replaying;
  replay();
}

void RepeatedStep::replay() {
  runs_since_replay_ = 0;
  graph_();
  if (judges_.empty()) return;
  PendingChecks checks;
  checks.add(log_[replays_++ % steps_between_checks], judges_);
  checks.pass_on();
}

Sweeps::Sweeps(torch::Device device, int64_t count, const Generator& generator) : left_(count) {
  constexpr int64_t least_sweeps = 16;
  if (count >= least_sweeps && RepeatedStep(device, generator).is_hopeful())
    repeated_.emplace(device, generator);
}

void Sweeps::run(const Accelerator::Work& sweep) {
  if (!repeated_) return sweep();
  {
    const CheckTiming later(CheckTiming::dropped() ? nullptr : &checks_);
    repeated_->run(sweep);
  }
  if (--left_ % steps_between_checks == 0) checks_.settle();
}

void Sweeps::carry(Tensor& state, const Tensor& next) {
  if (!repeated_ || !next.defined()) {
    state = next;
  } else if (carried_.insert(&state).second) {
    state = next.clone(at::MemoryFormat::Contiguous);
  } else {
    state.copy_(next);
  }
}

}  // namespace harmonium::detail
