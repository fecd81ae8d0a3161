#include "mpi/job.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "ranks/transport.hpp"
#include "util/fail.hpp"

namespace harmonium::ranks {

void join() {
  const bool launched = std::ranges::any_of(std::array{"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"},
                                            [](const char* name) { return std::getenv(name) != nullptr; });
  if (!launched) return;
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&join), &own);
  const auto plugin = std::filesystem::path(own.dli_fname).replace_filename("libharmonium_mpi.so");
  void* library = dlopen(plugin.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (library == nullptr) {
    detail::fail(
        "this build has no MPI ({}), so each rank would repeat the whole work; run it without mpirun, or "
        "install "
        "MPI and build again",
        dlerror());
  }
  reinterpret_cast<void (*)()>(dlsym(library, "harmonium_join_mpi"))();
}

void leave() {
  transport().leave();
  use_transport(nullptr);
}

bool belongs_to_launcher(std::string_view variable) {
  return variable.starts_with("OMPI_") || variable.starts_with("PMIX_") || variable.starts_with("PMI_");
}

}  // namespace harmonium::ranks
