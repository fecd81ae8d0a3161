#pragma once

#include "files/safetensors.hpp"
#include "harmonium/runs.hpp"
#include "runs/flags.hpp"
#include "runs/folder_lock.hpp"

namespace harmonium::detail {

/// The files and folders that a run's data come from.
std::vector<Path> inputs_of(const RunSpec& run);
/// Those of the run in this folder, and the run's own files. Empty if it holds no run.
std::vector<Path> files_of_run(const Path& folder);
bool is_among_files(const Path& file, const std::vector<Path>& files);

/// A run's folder, locked against other processes for as long as this lives.
class RunFolder {
 public:
  /// Refuses a folder that is in use, and one that holds a run unless `may_hold_run`.
  RunFolder(Path path, bool may_hold_run);

  /// The settings in the checkpoint, if one was reached.
  std::optional<Settings> saved_settings() const;
  /// The checkpoint, if one was reached. Refuses settings that differ from its own, except those in `free`.
  std::optional<TensorFile> checkpoint(const Settings& settings, const std::vector<std::string>& free) const;

  /// Refuses inputs that a run would write over or remove.
  void require_not_written(const std::vector<Path>& inputs) const;
  /// Removes an earlier run's pictures, last model and copies of data, unless they are among the `inputs`.
  void remove_leftovers(const std::vector<Path>& inputs) const;
  void save_checkpoint(TensorFile checkpoint, const Settings& settings) const;
  void save_results(const SavedModel& saved, const Settings& settings,
                    const std::vector<EpochReport>& history) const;

  const Path& path() const { return path_; }
  Path model_file() const { return path_ / "model.safetensors"; }
  Path last_model_file() const { return path_ / "last.safetensors"; }

 private:
  Path checkpoint_file() const { return path_ / "checkpoint.safetensors"; }

  Path path_;
  FolderLock lock_;
};

}  // namespace harmonium::detail
