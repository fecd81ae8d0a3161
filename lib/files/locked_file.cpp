#include "files/locked_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace harmonium::detail {

LockedFile::LockedFile(const std::filesystem::path& path, mode_t mode) {
  while ((descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, mode)) >= 0) {
    struct flock whole{};
    whole.l_type = F_WRLCK;
    if (fcntl(descriptor_, F_OFD_SETLK, &whole) != 0) {
      state_ = errno == EAGAIN || errno == EACCES ? State::taken : State::unlockable;
      return;
    }
    // The last holder may have moved the file between our opening and our locking it.
    struct stat held{}, named{};
    if (fstat(descriptor_, &held) == 0 && stat(path.c_str(), &named) == 0 && held.st_ino == named.st_ino) {
      state_ = State::locked;
      return;
    }
    close(descriptor_);
  }
}

LockedFile::~LockedFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

}  // namespace harmonium::detail
