#include <ATen/Parallel.h>
#include <dlfcn.h>

#include <csignal>

#include "harmonium/runs.hpp"
#include "util/limits.hpp"
#include "util/memory.hpp"

namespace harmonium {

void tune_process() {
  detail::keep_freed_memory();
  std::signal(SIGXFSZ, SIG_IGN);
  if (std::getenv("OMP_NUM_THREADS") == nullptr && at::get_num_threads() > detail::usable_cores())
    at::set_num_threads(detail::usable_cores());
  // An OpenMP thread spins while it waits. On a busy machine it thereby keeps the core from the thread that
  // it waits for.
  void* configure = dlsym(RTLD_DEFAULT, "kmp_set_defaults");
  if (configure != nullptr && std::getenv("KMP_BLOCKTIME") == nullptr &&
      std::getenv("OMP_WAIT_POLICY") == nullptr)
    reinterpret_cast<void (*)(const char*)>(configure)("KMP_BLOCKTIME=200us");
}

}  // namespace harmonium
