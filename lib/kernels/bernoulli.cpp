#include "kernels/bernoulli.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/bernoulli.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {
namespace {

/// Plain loops over the counters, which the compiler turns into this target's vectors.
void threefry(uint64_t key, uint32_t task, uint32_t* HWY_RESTRICT words) {
  constexpr uint32_t counters = draws_per_task / 2;
  constexpr std::array rotations{13, 15, 26, 6, 17, 29, 16, 24};
  const auto low = static_cast<uint32_t>(key), high = static_cast<uint32_t>(key >> 32U);
  const std::array<uint32_t, 3> keys{low, high, low ^ high ^ 0x1BD11BDAU};
  uint32_t* HWY_RESTRICT second = words + counters;
  for (uint32_t i = 0; i < counters; ++i) {
    words[i] = i + keys[0];
    second[i] = task + keys[1];
  }
#pragma GCC unroll 5
  for (uint32_t stage = 1; stage <= 5; ++stage) {
    for (uint32_t i = 0; i < counters; ++i) {
      uint32_t x = words[i], y = second[i];
#pragma GCC unroll 4
      for (uint32_t round = 0; round < 4; ++round) {
        x += y;
        y = std::rotl(y, rotations[(stage - 1) % 2 * 4 + round]) ^ x;
      }
      words[i] = x + keys[stage % 3];
      second[i] = y + keys[(stage + 1) % 3] + stage;
    }
  }
}

template <typename T>
void draw(const T* log_odds, int64_t size, uint64_t key, int64_t begin, int64_t end, T* bits) {
  const Tag<T> tag;
  constexpr int resolution = sizeof(T) == 4 ? 23 : 31;
  constexpr T spacing = T{1} / (uint64_t{1} << resolution);
  std::array<uint32_t, draws_per_task> words{};
  std::array<T, draws_per_task> uniform{};
  for (int64_t task = begin; task < end; ++task) {
    threefry(key, static_cast<uint32_t>(task), words.data());
    for (int64_t i = 0; i < draws_per_task; ++i) {
      uniform[i] = (static_cast<T>(static_cast<int32_t>(words[i] >> (32 - resolution))) + T{0.5}) * spacing;
    }
    const int64_t first = task * draws_per_task;
    const int64_t count = std::min(draws_per_task, size - first);
    for (int64_t k = 0; k < count; k += static_cast<int64_t>(hn::Lanes(tag))) {
      const auto against = hn::Neg(load_padded(log_odds + first, k, count));
      const auto odds = hn::Exp(tag, hn::Clamp(against, hn::Set(tag, -40), hn::Set(tag, 40)));
      const auto u = hn::LoadU(tag, uniform.data() + k);
      const auto one = hn::Set(tag, 1);
      store_part(hn::IfThenElseZero(hn::Lt(hn::Mul(u, odds), hn::Sub(one, u)), one), bits + first, k, count);
    }
  }
}

}  // namespace
}  // namespace harmonium::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace harmonium::kernels {

void random_words(uint64_t key, uint32_t task, uint32_t* words) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(threefry)(key, task, words);
}

template <typename T>
void draw_bits(const T* log_odds, int64_t size, uint64_t key, int64_t begin, int64_t end, T* bits) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(draw<T>)(log_odds, size, key, begin, end, bits);
}

template void draw_bits(const float*, int64_t, uint64_t, int64_t, int64_t, float*);
template void draw_bits(const double*, int64_t, uint64_t, int64_t, int64_t, double*);

}  // namespace harmonium::kernels
#endif
