#pragma once

#include "samplers/annealing.hpp"

namespace harmonium::detail {

/// For each row of a target, on the CPU, of the quantity that mixes worst.
struct Mixing {
  Tensor r_hat;           ///< 1 once the chains agree; NaN if they were too short to tell.
  Tensor effective_size;  ///< How many independent draws all their recorded states are worth.
  Tensor unit;            ///< The place in v of the unit that mixes worst.
};

/// The largest R-hat that passes. With few chains it is noisy itself.
inline double largest_r_hat(int64_t chains) { return 1.1 + 0.5 / static_cast<double>(chains); }

/// Split R-hat, from the first two moments of each chain over the two halves of a record. It watches each
/// free unit, and which of the modes is nearest, since modes may differ by little in each of many units.
class MixingRecord {
 public:
  static constexpr int64_t length = 24;

  /// `centres` are those of the modes, or undefined.
  MixingRecord(const Target& target, Tensor centres) : target_(target), centres_(std::move(centres)) {}

  /// Takes this rank's visible units, [rows, chains, visible width].
  void add(const Tensor& v);
  Mixing result() const;

 private:
  const Target& target_;
  Tensor centres_;
  int64_t seen_ = 0;
  Tensor first_;   // The first states of all ranks, which set the scale of continuous units.
  Tensor origin_;  // Each chain's first values, about which the sums are taken.
  Tensor sums_;    // [half × power, rows, chains, quantities]
};

/// Nested R-hat (Margossian et al. 2022), with each quarter of a population in the place of a chain.
Mixing mixing_of(const Target& target, const Population& population);

}  // namespace harmonium::detail
