#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "util/fail.hpp"

namespace harmonium::detail {

using Path = std::filesystem::path;

/// A whole file, unpacked if it is gzipped.
/// There must be memory for `copies` of it: one for the bytes, and usually one for what is made of them.
std::string read_file(const Path& path, int copies = 2);

/// Leaves either the old file or the complete new one, whenever the process or the machine stops and
/// whoever else writes it. A file keeps its permissions.
void write_file(const Path& path, std::string_view bytes);

/// Runs `read`, putting the file's name before the message of any Error.
template <typename Read>
auto naming_file(const Path& path, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

/// An unsigned integer of `size` bytes at the start of `bytes`. Refuses a file that ends before it.
uint64_t read_unsigned(std::string_view bytes, size_t offset, size_t size, bool big_endian);

/// A copy of the array at the start of `bytes`. Refuses a shape that needs more bytes than there are, before
/// allocating anything. Given the `owner` of the bytes, it may share them in place of a copy.
Tensor read_array(std::string_view bytes, const std::vector<int64_t>& shape, torch::ScalarType type,
                  bool big_endian, const std::shared_ptr<std::string>& owner = nullptr);

/// Turns a column-major array, read with its shape reversed, into a row-major one.
Tensor reverse_axes(const Tensor& array);

/// The bytes of a contiguous CPU tensor.
std::string_view bytes_of(const Tensor& tensor);

}  // namespace harmonium::detail
