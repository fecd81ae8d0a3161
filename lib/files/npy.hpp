#pragma once

#include "files/bytes.hpp"

namespace harmonium::detail {

constexpr std::string_view npy_magic = "\x93NUMPY";

Tensor parse_npy(std::string_view bytes, const std::shared_ptr<std::string>& owner = nullptr);
std::string format_npy(const Tensor& array);
std::string format_npz(const NamedTensors& arrays);

}  // namespace harmonium::detail
