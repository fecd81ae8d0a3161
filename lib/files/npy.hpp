#pragma once

#include "files/bytes.hpp"

namespace harmonium::detail {

constexpr std::string_view npy_magic = "\x93NUMPY";

Tensor parse_npy(std::string_view bytes, const std::shared_ptr<std::string>& owner = nullptr);
std::string format_npy(const Tensor& array);
std::string format_npz(const NamedTensors& arrays);

struct NpyHeader {
  std::vector<int64_t> shape;
  torch::ScalarType type;
  bool big_endian;
  bool column_major;
  size_t length;  ///< In bytes, after which the values begin.

  /// From the bytes that follow the header, as `read_array` takes them.
  Tensor array(std::string_view values, const std::shared_ptr<std::string>& owner) const;
};
/// From the start of a file.
NpyHeader parse_npy_header(std::string_view bytes);

}  // namespace harmonium::detail
