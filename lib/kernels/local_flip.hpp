#pragma once

#include <cstdint>

// The sums of `flip.hpp` where each visible unit reaches few hidden ones, as in a convolution. The vectors
// run along the rows of the batch. Tasks share no output, T is float or double, and all arrays are
// contiguous.
namespace harmonium::kernels {

/// The rows are padded to a multiple of this.
constexpr int64_t local_flip_rows = 16;
/// No slope may be larger, so that a few factors of exp(±slope) cannot overflow.
constexpr double largest_local_slope = 20;

template <typename T>
struct LocalFlips {
  int64_t rows;
  int64_t visible;
  int64_t hidden;
  int64_t colours;
  const T* on;            // sigmoid(u), [hidden, rows]
  const T* off;           // sigmoid(−u)
  const T* W;             // [colours, hidden]
  const T* rise;          // exp(W)
  const T* fall;          // exp(−W)
  const T* signs;         // [visible, rows]
  const int64_t* owners;  // See `LocalPattern`.
  const int64_t* starts;
  const int64_t* entries;
};

/// Fills `sums`, [visible, rows], for a range of visible units.
template <typename T>
void local_flip_forward(const LocalFlips<T>& problem, int64_t begin, int64_t end, T* sums);

/// Fills `by_u`, [hidden, rows], and `by_W` for a range of hidden units. `upstream` is laid out like the
/// sums.
template <typename T>
void local_flip_backward(const LocalFlips<T>& problem, const T* upstream, int64_t begin, int64_t end, T* by_u,
                         T* by_W);

}  // namespace harmonium::kernels
