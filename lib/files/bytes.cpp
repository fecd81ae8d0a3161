#include "files/bytes.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <fstream>
#include <numeric>

#include "files/archive.hpp"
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

}  // namespace

std::string read_file(const Path& path) {
  if (std::filesystem::is_directory(path)) fail("{} is a folder, where a file is needed", path.string());
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("cannot read {}: {}", path.string(), system_message());
  return naming_file(path, [&] {
    std::string bytes;
    // The file's bytes and the array made from them are held together.
    const auto require_room = [](size_t size) {
      require_memory(2 * static_cast<double>(size), "reading it", "use part of the data");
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
  // A device or a pipe is written to, and a link is followed, where a plain file is replaced.
  const bool in_place = std::filesystem::exists(path) && !std::filesystem::is_regular_file(path);
  const auto target = in_place ? path : std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  const auto partial = in_place ? path : Path(target.string() + ".part");
  std::error_code ignored;
  std::filesystem::create_directories(target.parent_path(), ignored);

  const int file = open(partial.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  const bool written = file >= 0 && write_all(file, bytes) &&
                       (in_place || (fsync(file) == 0 && rename(partial.c_str(), target.c_str()) == 0));
  const bool full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
  const auto reason = system_message();
  if (file >= 0) close(file);
  if (in_place && written) return;
  if (!written) {
    if (!in_place) unlink(partial.c_str());
    fail("cannot write {}: {}; {}", path.string(), reason,
         full ? "free some disk space" : "choose another place");
  }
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
                  bool big_endian) {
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
