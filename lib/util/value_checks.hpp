#pragma once

#include <functional>
#include <vector>

#include "harmonium/core.hpp"

// Checks that read a tensor's values. On a GPU each read would stall the queue of work, so they can wait.
namespace harmonium::detail {

/// Throws an Error, or warns, if it dislikes the number.
using Judge = std::function<void(double)>;

enum class Extreme : uint8_t { least, greatest, magnitude };

/// Shows `judge` one of `values`, which is NaN if any is: at once, unless a `CheckTiming` says otherwise.
void check_value(Extreme which, const Tensor& values, Judge judge);

/// How long a loop lets checks wait.
constexpr int64_t steps_between_checks = 100;

/// Checks that wait, with their numbers still on the device.
class PendingChecks {
 public:
  /// `numbers` has an entry for each judge.
  void add(const Tensor& numbers, const std::vector<Judge>& judges);
  int64_t size() const { return std::ssize(judges_); }
  /// Gives up all the numbers, as one tensor, and their judges.
  std::pair<Tensor, std::vector<Judge>> take();
  /// Treats them as this thread's present timing treats a new check.
  void pass_on();
  /// Copies the numbers to the host together, and runs the checks in their order.
  void settle();

 private:
  std::vector<Tensor> numbers_;
  std::vector<Judge> judges_;
};

/// While it lives, this thread's checks are added to `pending`, or dropped if that is null.
class CheckTiming {
 public:
  explicit CheckTiming(PendingChecks* pending);
  CheckTiming(const CheckTiming&) = delete;
  CheckTiming& operator=(const CheckTiming&) = delete;
  ~CheckTiming();

  /// Whether checks run at once.
  static bool immediate();
  static bool dropped();

 private:
  friend void check_value(Extreme which, const Tensor& values, Judge judge);
  friend class PendingChecks;

  PendingChecks* pending_;
  const CheckTiming* outer_;
};

}  // namespace harmonium::detail
