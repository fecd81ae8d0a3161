#pragma once

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// A dispatch key above autograd that LibTorch leaves to other projects. Only `FixedDraws` and
/// `Decompositions` turn it on, and each has kernels for its own operations.
constexpr auto intercepting_key = c10::DispatchKey::DeferredInit;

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

/// What LibTorch draws from in this thread when it is given no generator, as in a model's constructor or
/// energy: that of the innermost `FixedDraws`, or else the process's own.
Generator default_generator(torch::Device device);
/// Seeds those of the CPU and of `device`.
void seed_default_generators(uint64_t seed, torch::Device device);

/// Given a seed, this thread has default generators of its own while it lives, which start from that seed.
/// The process's generators are never touched, so other threads neither notice nor interfere.
class FixedDraws {
 public:
  explicit FixedDraws(std::optional<uint64_t> seed);
  FixedDraws(const FixedDraws&) = delete;
  FixedDraws& operator=(const FixedDraws&) = delete;
  ~FixedDraws();

  Generator on(torch::Device device);
  /// Whether activation checkpointing has begun since, which would repeat a draw from the process's
  /// generator.
  bool is_checkpointed() const;

 private:
  std::optional<uint64_t> seed_;
  std::vector<Generator> generators_;  // Made when they are first asked for.
  FixedDraws* outer_;
  size_t saving_hooks_;
  std::optional<c10::impl::IncludeDispatchKeyGuard> redirected_;
};

/// While it lives, this thread draws from the process's generators again.
class SharedDraws {
 public:
  SharedDraws();
  SharedDraws(const SharedDraws&) = delete;
  SharedDraws& operator=(const SharedDraws&) = delete;
  ~SharedDraws();

 private:
  FixedDraws* outer_;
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
