#pragma once

#include <csignal>
#include <map>

namespace harmonium::detail {

/// Turns the first Ctrl-C, SIGTERM or SIGHUP into a request to stop. A second Ctrl-C or SIGTERM ends the
/// process as usual.
class Interruption {
 public:
  /// Does nothing unless `active`.
  explicit Interruption(bool active);
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  /// The signal that was received, or 0.
  static int signal();

 private:
  std::map<int, struct sigaction> handlers_;
};

}  // namespace harmonium::detail
