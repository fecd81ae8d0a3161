#pragma once

#include "harmonium/core.hpp"
#include "util/device.hpp"
#include "util/value_checks.hpp"

namespace harmonium::detail {

/// Training has left the range of sensible numbers, and would do so again with the same settings.
struct Diverged : Error {
  using Error::Error;
};

/// Watches each step's loss and parameters. Off the CPU its checks, and all others within a step, wait until
/// `settle`, so that no step copies to the host.
class DivergenceWatch {
 public:
  DivergenceWatch(NamedTensors parameters, torch::Device device)
      : parameters_(std::move(parameters)), waits_(!is_host(device)) {}

  /// Runs `step`, under this watch's timing of checks.
  void during(const std::function<void()>& step);
  static void require_finite(const Tensor& loss);
  /// Bounded losses such as ratio matching's stay finite whatever the parameters do, so watch those too.
  void require_no_blow_up();
  bool has_seen_parameters() const { return seen_; }

  bool waits() const { return waits_; }
  void settle() { pending_.settle(); }

 private:
  NamedTensors parameters_;
  bool waits_;
  bool seen_ = false;
  PendingChecks pending_;
  std::map<std::string, double> magnitudes_;
};

}  // namespace harmonium::detail
