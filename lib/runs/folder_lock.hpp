#pragma once

#include "files/bytes.hpp"
#include "files/locked_file.hpp"

namespace harmonium::detail {

/// Makes a folder if it is missing, and keeps other trainings out of it for as long as this lives.
class FolderLock {
 public:
  explicit FolderLock(Path folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  /// The tasks of one `srun` may reach the folder one after the other, so the first leaves its name.
  void claim_for_slurm_task();

  Path folder_;
  bool created_;
  LockedFile file_;
  int directory_ = -1;
  bool keeps_file_ = false;
};

}  // namespace harmonium::detail
