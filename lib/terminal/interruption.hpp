#pragma once

#include <csignal>
#include <map>

namespace harmonium::detail {

/// Turns the first Ctrl-C or SIGTERM into a request to stop. A second one ends the process as usual.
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
