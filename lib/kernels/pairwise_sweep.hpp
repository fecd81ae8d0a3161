#pragma once

#include <cstdint>

// A Gibbs sweep over discrete units whose F is quadratic. F's gradient is kept up to date, so a unit that
// stays costs only its own states, and one that moves costs two rows of the couplings. T is float or double.
namespace harmonium::kernels {

/// Moving v by δ adds δ·gradient + ½δ′·couplings·δ to F. The sweep leaves exp(−βF + field·v) unchanged.
template <typename T>
struct PairwiseSweep {
  int64_t units;
  int64_t states;  // The columns of a one-hot unit, or 1 for a unit that is `low` or 1.
  T low;
  const T* couplings;  // [width, width], symmetric
  const T* beta;       // [chains]
  const T* uniform;    // [chains, units]
  const T* field;      // [chains, width], or null
  const bool* held;    // [chains, width], or null
  T* gradient;         // [chains, width]
  T* v;                // [chains, width]
};

/// Sweeps the chains in [begin, end).
template <typename T>
void pairwise_sweep(const PairwiseSweep<T>& sweep, int64_t begin, int64_t end);

}  // namespace harmonium::kernels
