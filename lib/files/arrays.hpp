#pragma once

#include <functional>

#include "files/bytes.hpp"

namespace harmonium::detail {

/// An array that is decoded when called, and refuses then if it is not real and numeric.
struct LazyArray {
  std::function<Tensor()> decode;
  bool plain = true;  ///< False for what is known to be text, an object, or of a type that cannot be read.

  Tensor operator()() const { return decode(); }
};
using Arrays = std::map<std::string, LazyArray>;

/// From a .npz, .mat or .safetensors file; nothing if the content is none of them.
std::optional<Arrays> read_arrays(const Path& path, std::string_view bytes);

}  // namespace harmonium::detail
