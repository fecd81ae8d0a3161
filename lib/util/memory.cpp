#include "util/memory.hpp"

#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include "util/fail.hpp"
#include "util/limits.hpp"

namespace harmonium::detail {

double usable_memory() {
  static const double bytes = [] {
    double least = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
    least = std::min(least, group_limits().bytes);
    for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
      if (rlimit limit{}; getrlimit(resource, &limit) == 0)
        least = std::min(least, static_cast<double>(limit.rlim_cur));
    }
    return least;
  }();
  return bytes;
}

void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
}

void require_memory(double bytes, const std::string& what, const std::string& remedy) {
  if (bytes > usable_memory()) {
    fail("{} needs about {:.1f} GB of memory, and this machine has {:.1f} GB; {}", what, bytes / 1e9,
         usable_memory() / 1e9, remedy);
  }
}

}  // namespace harmonium::detail
