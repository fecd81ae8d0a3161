#include "files/staged_file.hpp"

#include <list>

#include "files/bytes.hpp"

namespace harmonium::detail {
namespace {

thread_local std::list<StagedFile*> staged_files;

}  // namespace

StagedFile::StagedFile(const Path& at) : path(at.lexically_normal()) { staged_files.push_front(this); }
StagedFile::~StagedFile() { staged_files.remove(this); }

StagedFile* StagedFile::find(const Path& at) {
  const auto found = std::ranges::find(staged_files, at.lexically_normal(), &StagedFile::path);
  return found == staged_files.end() ? nullptr : *found;
}

bool file_exists(const Path& path) {
  std::error_code ignored;
  return StagedFile::find(path) != nullptr || std::filesystem::exists(path, ignored);
}

void write_staged_files_in(const Path& folder) {
  for (const auto* file : std::list(staged_files)) {
    std::error_code ignored;
    if (!file->bytes ||
        !std::filesystem::equivalent(std::filesystem::absolute(file->path).parent_path(), folder, ignored))
      continue;
    staged_files.remove_if([&](const StagedFile* other) { return other->path == file->path; });
    write_file(file->path, *file->bytes);
  }
}

}  // namespace harmonium::detail
