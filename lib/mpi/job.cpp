#include "mpi/job.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "ranks/transport.hpp"
#include "util/fail.hpp"
#include "util/text.hpp"

namespace harmonium::ranks {

namespace {

/// How many tasks the launcher's variables say that there are, at least.
int announced_tasks() {
  const auto number = [](const char* name) {
    const char* text = std::getenv(name);
    return text == nullptr ? 0 : detail::parse<int>(text).value_or(0);
  };
  return std::max({number("OMPI_COMM_WORLD_SIZE"), number("PMI_SIZE"), number("SLURM_STEP_NUM_TASKS"),
                   number("OMPI_COMM_WORLD_RANK") + 1, number("PMIX_RANK") + 1, number("PMI_RANK") + 1});
}

}  // namespace

void join() {
  const bool launched = std::ranges::any_of(std::array{"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"},
                                            [](const char* name) { return std::getenv(name) != nullptr; });
  if (!launched) return;
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&join), &own);
  const auto plugin = std::filesystem::path(own.dli_fname).replace_filename("libharmonium_mpi.so");
  void* library = dlopen(plugin.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (library != nullptr) reinterpret_cast<void (*)()>(dlsym(library, "harmonium_join_mpi"))();
  if (announced_tasks() == 1 || count() > 1) return;
  if (library == nullptr)
    detail::fail(
        "this build has no MPI ({}), so each rank would repeat the whole work; run it without mpirun, or "
        "install MPI and build again",
        dlerror());
  detail::fail(
      "the launcher started {} tasks, but this build's MPI cannot join them, so each would repeat the whole "
      "work; use that MPI's own mpirun, or srun --mpi=pmix",
      announced_tasks());
}

void leave() {
  transport().leave();
  use_transport(nullptr);
}

bool belongs_to_launcher(std::string_view variable) {
  return variable.starts_with("OMPI_") || variable.starts_with("PMIX_") || variable.starts_with("PMI_");
}

}  // namespace harmonium::ranks
