#pragma once

#include "files/bytes.hpp"

namespace harmonium::detail {

struct TensorFile {
  NamedTensors tensors;
  std::map<std::string, std::string> metadata;
};

bool is_safetensors(std::string_view bytes);
/// An array of an unknown type is refused, or else handed to `on_unknown` with the reason and left out.
using OnUnknownType = std::function<void(const std::string& name, const std::string& refusal)>;
TensorFile parse_safetensors(std::string_view bytes, const OnUnknownType& on_unknown = {});
std::string format_safetensors(const TensorFile& file);

/// Marks a file as one of ours, of the present version of its format.
void stamp_format(TensorFile& file, const std::string& format);
/// Refuses another format, and a version newer than this release knows.
void require_format(const TensorFile& file, const std::string& format);

}  // namespace harmonium::detail
