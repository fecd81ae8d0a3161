#pragma once

#include <string>

namespace harmonium::detail {

/// How an interpreter that has loaded the library takes part in its work. It sets these once, before any
/// work.
struct Host {
  void (*warn)(const std::string& message) = nullptr;  ///< In place of the standard error.
  void (*poll)() = nullptr;                            ///< Called often. It may throw, to interrupt the work.
};
Host& host();

inline void poll_host() {
  if (const auto poll = host().poll) poll();
}

}  // namespace harmonium::detail
