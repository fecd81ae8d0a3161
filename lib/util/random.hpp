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

/// What LibTorch draws from on this device when it is given no generator, as in a model's constructor or
/// energy.
Generator default_generator(torch::Device device);
/// Seeds those of the CPU and of `device`.
void seed_default_generators(uint64_t seed, torch::Device device);

/// Given a seed, sets a device's default generator to it, and puts the generator back afterwards.
class FixedDraws {
 public:
  explicit FixedDraws(std::optional<uint64_t> seed, torch::Device device = torch::kCPU);
  FixedDraws(const FixedDraws&) = delete;
  FixedDraws& operator=(const FixedDraws&) = delete;
  ~FixedDraws();

 private:
  Generator generator_;
  Tensor state_;
};

/// Standard normal numbers like `x`. Those of a large tensor repeat with a long prime period, since drawing
/// millions takes longer than the tests that they serve.
Tensor unit_noise(const Tensor& x, Generator& generator);

/// From a CPU generator.
uint64_t draw_seed(Generator& generator);
/// `generator` itself if it can draw on `device`, and otherwise one there that it seeds. All state that must
/// be saved thus stays in CPU generators.
Generator generator_on(torch::Device device, Generator& generator);

}  // namespace harmonium::detail
