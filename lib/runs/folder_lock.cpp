#include "runs/folder_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "ranks/transport.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

constexpr auto lock_name = ".lock";

bool make_folder(const Path& path) {
  std::error_code error;
  const bool created = std::filesystem::create_directories(path, error);
  if (error) fail("cannot make the folder {}: {}; choose another --out", path.string(), error.message());
  return created;
}

std::string slurm_variable(const std::string& name) {
  const char* value = std::getenv(("SLURM_" + name).c_str());
  return value == nullptr ? "" : value;
}

}  // namespace

FolderLock::FolderLock(Path folder)
    : folder_(std::move(folder)), created_(make_folder(folder_)), file_(folder_ / lock_name) {
  using enum LockedFile::State;
  if (file_.state() == failed)
    fail("cannot write in the folder {}: {}; choose another --out", folder_.string(),
         std::generic_category().message(errno));
  if (file_.state() != taken) claim_for_slurm_task();
  // Earlier releases lock the folder itself.
  directory_ = open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (file_.state() == taken || (flock(directory_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)) {
    close(directory_);
    fail("another process is training in {}; wait for it, or choose another --out{}", folder_.string(),
         slurm_variable("PROCID").empty() ? "" : ". To share one training among tasks, use srun --mpi=pmix");
  }
  if (file_.state() == unlockable)
    warn(fmt::format("the file system cannot lock {}; make sure that no other process trains there",
                     folder_.string()));
}

void FolderLock::claim_for_slurm_task() {
  const auto task = slurm_variable("PROCID");
  const auto tasks =
      parse<int>(slurm_variable("STEP_NUM_TASKS")).value_or(parse<int>(slurm_variable("NTASKS")).value_or(1));
  if (task.empty() || tasks < 2 || ranks::count() > 1) return;
  const auto step = fmt::format("job {} step {} ", slurm_variable("JOB_ID"), slurm_variable("STEP_ID"));
  const auto claim = fmt::format("{}task {}", step, task), earlier = read_file(folder_ / lock_name);
  if ((earlier.starts_with(step) && earlier != claim) ||
      (file_.state() == LockedFile::State::unlockable && task != "0")) {
    fail(
        "srun started {} tasks that do not know of each other, and {} belongs to another of them; use srun "
        "--mpi=pmix to share one training, or give each task its own --out",
        tasks, folder_.string());
  }
  keeps_file_ = ftruncate(file_.descriptor(), 0) == 0 &&
                write(file_.descriptor(), claim.data(), claim.size()) == std::ssize(claim);
}

FolderLock::~FolderLock() {
  if (!keeps_file_) unlink((folder_ / lock_name).c_str());
  if (created_) rmdir(folder_.c_str());  // Succeeds only if the run was refused before it wrote anything.
  close(directory_);
}

}  // namespace harmonium::detail
