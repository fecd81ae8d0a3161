#include "files/bytes.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <numeric>
#include <random>

#include "files/archive.hpp"
#include "files/locked_file.hpp"
#include "files/staged_file.hpp"
#include "util/memory.hpp"

namespace harmonium::detail {
namespace {

constexpr std::string_view gzip_magic = "\x1F\x8B\x08";

std::string system_message() { return std::generic_category().message(errno); }

bool write_all(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const auto written = write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return true;
}

[[noreturn]] void fail_to_write(const Path& path, int error) {
  const bool full = error == ENOSPC || error == EDQUOT || error == EFBIG;
  fail("cannot write {}: {}; {}", path.string(), std::generic_category().message(error),
       full ? "free some disk space" : "choose another place");
}

/// Writes beside the target and renames. Returns errno, or 0.
int replace_file(const Path& target, std::string_view bytes) {
  struct stat old{};
  const bool existed = stat(target.c_str(), &old) == 0;
  const mode_t mode = existed ? old.st_mode & 0777U : 0666U;
  // The first name is used again after a kill, so that halves of checkpoints do not pile up.
  auto partial = target.string() + ".part";
  std::optional<LockedFile> file(std::in_place, partial, mode);
  if (file->state() != LockedFile::State::locked) {
    if (file->state() == LockedFile::State::unlockable) unlink(partial.c_str());
    partial = fmt::format("{}.{}-{:x}.part", target.string(), getpid(), std::random_device()());
    if (file.emplace(partial, mode).state() == LockedFile::State::failed) return errno;
  }
  const int descriptor = file->descriptor();
  if (ftruncate(descriptor, 0) == 0 && existed) fchmod(descriptor, mode);
  if (write_all(descriptor, bytes) && fsync(descriptor) == 0 && rename(partial.c_str(), target.c_str()) == 0)
    return 0;
  const int error = errno;
  unlink(partial.c_str());
  return error;
}

}  // namespace

std::string read_file(const Path& path, int copies) {
  if (const auto* staged = StagedFile::find(path); staged != nullptr && staged->bytes) return *staged->bytes;
  if (std::filesystem::is_directory(path)) fail("{} is a folder, where a file is needed", path.string());
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("cannot read {}: {}", path.string(), system_message());
  return naming_file(path, [&] {
    std::string bytes;
    const auto require_room = [&](size_t size) {
      require_memory(copies * static_cast<double>(size), "reading it", "use part of the data");
    };
    if (std::filesystem::is_regular_file(path)) {
      require_room(std::filesystem::file_size(path));
      bytes.reserve(std::filesystem::file_size(path));
    }
    std::vector<char> piece(size_t{1} << 16U);
    while (file.read(piece.data(), std::ssize(piece)).gcount() > 0)
      require_room(bytes.append(piece.data(), file.gcount()).size());
    if (file.bad()) fail("reading failed: {}", system_message());
    if (bytes.starts_with(gzip_magic)) bytes = gunzip(bytes);
    return bytes;
  });
}

void write_file(const Path& path, std::string_view bytes) {
  if (auto* staged = StagedFile::find(path)) {
    staged->bytes = bytes;
    return;
  }
  // A device or a pipe is written to, and a link is followed, where a plain file is replaced.
  if (std::filesystem::exists(path) && !std::filesystem::is_regular_file(path)) {
    const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    const int error = file >= 0 && write_all(file, bytes) ? 0 : errno;
    if (file >= 0) close(file);
    if (error != 0) fail_to_write(path, error);
    return;
  }
  const auto target = std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  std::error_code ignored;
  std::filesystem::create_directories(target.parent_path(), ignored);
  if (const int error = replace_file(target, bytes); error != 0) fail_to_write(path, error);
  if (const int folder = open(target.parent_path().c_str(), O_RDONLY | O_CLOEXEC); folder >= 0) {
    fsync(folder);
    close(folder);
  }
}

uint64_t read_unsigned(std::string_view bytes, size_t offset, size_t size, bool big_endian) {
  if (bytes.size() < offset + size) fail("the file is cut off inside its header; copy it again");
  uint64_t value = 0;
  for (size_t i = 0; i < size; ++i) {
    value = value << 8U | static_cast<unsigned char>(bytes[offset + (big_endian ? i : size - 1 - i)]);
  }
  return value;
}

Tensor read_array(std::string_view bytes, const std::vector<int64_t>& shape, torch::ScalarType type,
                  bool big_endian, const std::shared_ptr<std::string>& owner) {
  constexpr size_t most_axes = 32;
  const auto item = c10::elementSize(type);
  double needed = static_cast<double>(item);
  double extent = 1;
  for (const auto size : shape) {
    needed *= static_cast<double>(size);
    extent *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  if (needed > static_cast<double>(bytes.size())) {
    fail("the header promises {:.0f} bytes of values, but only {} follow; the file is cut off or damaged",
         needed, bytes.size());
  }
  if (shape.size() > most_axes || extent > 0x1p48 ||
      std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    fail("the header gives the impossible shape {}; the file is damaged", shape);
  }
  if (owner && !big_endian && type != torch::kBool && (bytes.data() - owner->data()) % item == 0)
    return torch::from_blob(
        owner->data() + (bytes.data() - owner->data()), shape, [owner](void* /*data*/) {}, type);
  const auto array = torch::empty(shape, type == torch::kBool ? torch::kByte : type);
  auto* data = static_cast<char*>(array.data_ptr());
  std::copy_n(bytes.begin(), array.nbytes(), data);
  for (size_t i = 0; big_endian && item > 1 && i < array.nbytes(); i += item)
    std::reverse(data + i, data + i + item);
  return type == torch::kBool ? array != 0 : array;
}

Tensor reverse_axes(const Tensor& array) {
  std::vector<int64_t> axes(array.dim());
  std::iota(axes.rbegin(), axes.rend(), 0);
  return array.permute(axes).contiguous();
}

std::string_view bytes_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data_ptr()), tensor.nbytes()};
}

}  // namespace harmonium::detail
