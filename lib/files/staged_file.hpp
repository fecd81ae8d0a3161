#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace harmonium::detail {

/// While it lives, this thread's `write_file` and `read_file` keep the file at this path in memory. That is
/// how data in memory reach a run without touching its folder before the run is known to start.
class StagedFile {
 public:
  explicit StagedFile(const std::filesystem::path& at);
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile();

  /// Null unless this thread has staged that path.
  static StagedFile* find(const std::filesystem::path& at);

  std::filesystem::path path;
  std::optional<std::string> bytes;  ///< Nothing until the file is written.
};

/// On disk, or staged.
bool file_exists(const std::filesystem::path& path);
/// Puts the staged files that belong in this folder on disk.
void write_staged_files_in(const std::filesystem::path& folder);

}  // namespace harmonium::detail
