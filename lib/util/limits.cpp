#include "util/limits.hpp"

#include <sched.h>
#include <unistd.h>

#include <cmath>
#include <fstream>

namespace harmonium::detail {

GroupLimits group_limits(const std::filesystem::path& membership, const std::filesystem::path& mount) {
  GroupLimits least{INFINITY, INFINITY};
  // "No limit" is spelled max or -1.
  const auto read = [&](const std::filesystem::path& group) {
    for (const auto* name : {"memory.max", "memory.limit_in_bytes"}) {
      if (double bytes = 0; std::ifstream(group / name) >> bytes && bytes > 0)
        least.bytes = std::min(least.bytes, bytes);
    }
    double quota = 0, period = 0;
    if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
      std::ifstream(group / "cpu.cfs_quota_us") >> quota;
      std::ifstream(group / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) least.cores = std::min(least.cores, quota / period);
  };
  // Each line is number:controllers:path, with no controllers in v2.
  std::ifstream lines(membership);
  for (std::string number, controllers, path;
       std::getline(std::getline(std::getline(lines, number, ':'), controllers, ':'), path);) {
    auto group = mount / controllers;
    read(group);
    for (const auto& part : std::filesystem::path(path).relative_path()) read(group /= part);
  }
  read(mount);
  return least;
}

int usable_cores() {
  cpu_set_t allowed;
  const auto cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                         : sysconf(_SC_NPROCESSORS_ONLN);
  return static_cast<int>(std::clamp(std::floor(group_limits().cores), 1.0, static_cast<double>(cores)));
}

}  // namespace harmonium::detail
