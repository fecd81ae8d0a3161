#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "harmonium/core.hpp"

namespace harmonium::detail {

template <typename... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  throw Error(fmt::format(message, std::forward<Arguments>(arguments)...));
}

/// What went wrong, without the backtrace that LibTorch appends.
std::string message_of(const std::exception& error);

/// Whether a device has run out. That is no fault of an energy or of a file, and must not be reported as one.
inline bool is_out_of_memory(const std::exception& error) {
  return dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr;
}

/// For ranks other than the first, which would repeat its warnings.
void silence_warnings(bool silent);

template <typename Map>
std::vector<std::string> keys(const Map& map) {
  std::vector<std::string> names;
  names.reserve(map.size());
  for (const auto& entry : map) names.push_back(entry.first);
  return names;
}

}  // namespace harmonium::detail
