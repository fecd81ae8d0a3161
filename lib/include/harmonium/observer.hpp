#pragma once

#include <functional>
#include <string>

namespace harmonium {

/// How long work tells of itself, and is stopped. By default it is silent and runs to its end.
struct Observer {
  /// Told each line that the command would print.
  std::function<void(const std::string& line)> on_message{};
  std::function<void(double share)> on_progress{};  ///< Told the share of the work that is done.
  /// Asked between the steps of a run or a sweep, which then saves and returns.
  std::function<bool()> should_stop{};
  /// Whether Ctrl-C and SIGTERM stop a run or a sweep in that way too.
  bool catches_signals = false;
};

/// Lines on standard error, with a bar if that is a terminal. It catches signals.
Observer terminal_observer(const std::string& title);

}  // namespace harmonium
