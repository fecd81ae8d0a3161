#pragma once

#include <sys/types.h>

#include <filesystem>

namespace harmonium::detail {

/// A file that is open for writing, and that no other LockedFile holds, on this machine or over NFS. The lock
/// ends with the process, so a killed one leaves none behind. The holder may rename or remove the file.
class LockedFile {
 public:
  enum class State : std::uint8_t {
    locked,
    taken,       ///< By someone else.
    unlockable,  ///< Open, on a file system without locks.
    failed       ///< See errno.
  };

  /// Creates the file with `mode` if it is missing.
  explicit LockedFile(const std::filesystem::path& path, mode_t mode = 0666);
  LockedFile(const LockedFile&) = delete;
  LockedFile& operator=(const LockedFile&) = delete;
  ~LockedFile();

  State state() const { return state_; }
  int descriptor() const { return descriptor_; }

 private:
  int descriptor_ = -1;
  State state_ = State::failed;
};

}  // namespace harmonium::detail
