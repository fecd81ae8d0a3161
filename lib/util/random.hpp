#pragma once

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// Independent uses of one seed.
enum class Stream : uint8_t {
  parameters,
  split,
  preprocessing,
  validation,
  sample_rows,
  order,
  training,
  measuring
};

inline uint64_t derive_seed(uint64_t seed, Stream stream, uint64_t index = 0) {
  // The generator scrambles its seed, so distinct numbers are all that is needed.
  return seed * 0x9E3779B97F4A7C15U + (index << 8U) + static_cast<uint64_t>(stream) + 1;
}

inline Generator generator_for(uint64_t seed, Stream stream, uint64_t index = 0) {
  return make_generator(derive_seed(seed, stream, index));
}

}  // namespace harmonium::detail
