#pragma once

#include <filesystem>

namespace harmonium::detail {

struct GroupLimits {
  double bytes, cores;  ///< Infinite where nothing limits them.
};

/// The tightest limits on this process's control group and on those above it, in cgroup v1 or v2.
GroupLimits group_limits(const std::filesystem::path& membership = "/proc/self/cgroup",
                         const std::filesystem::path& mount = "/sys/fs/cgroup");

/// The cores that this process may keep busy, under `taskset`, a scheduler or a container.
int usable_cores();

}  // namespace harmonium::detail
