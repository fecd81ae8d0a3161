#pragma once

#include <cstdint>

// Bernoulli draws in one pass. The random numbers are Threefry-2×32 with 20 rounds (Salmon et al., 2011) of
// each draw's position, so they depend on neither the threads nor the vector width.
namespace harmonium::kernels {

constexpr int64_t draws_per_task = 512;

/// Both words for the counters (i, task), i < 256: first every word 0, then every word 1.
void random_words(uint64_t key, uint32_t task, uint32_t* words);

/// Sets each of `bits` to 1 with probability sigmoid(log_odds), and otherwise to 0, for the tasks in
/// [begin, end) of `size` entries. T is float or double.
template <typename T>
void draw_bits(const T* log_odds, int64_t size, uint64_t key, int64_t begin, int64_t end, T* bits);

}  // namespace harmonium::kernels
