#pragma once

#include <optional>

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// Which visible unit each entry of slopes of [colours, hidden] belongs to. All are int64, on the CPU.
struct LocalPattern {
  Tensor owners;   ///< [colours, hidden]; the number of visible units for an entry that is always zero.
  Tensor starts;   ///< Where each visible unit's entries begin in `entries`, and where the last one's end.
  Tensor entries;  ///< Flat positions, sorted by their owners.
};
LocalPattern local_pattern(const Tensor& owners, int64_t units);

/// Flipping visible unit d of a row adds signs[row, d]·slopes[d, k] to the input of hidden unit k.
struct Flips {
  Tensor slopes;  ///< [visible, hidden], or laid out by `pattern`.
  Tensor signs;   ///< [rows, visible], each ±1.
  std::optional<LocalPattern> pattern;
  /// Says that the inputs hold x·slopes, untracked by autograd, where x is this before a flip upwards and one
  /// more before a flip downwards. The sums must then supply that part of the slopes' gradient. For two-state
  /// hidden units, without a pattern.
  std::optional<double> untracked_low{};

  /// Σₖ slopes[d, k], for each d.
  Tensor slope_sums() const;
};

/// A conditional of one natural parameter that has a quick way to its flips.
class HasFlipSums {
 public:
  virtual ~HasFlipSums() = default;
  /// Σₖ Φ(ηₖ + signs[row, d]·slopes[d, k]) − Φ(ηₖ), [rows, visible]; undefined where the way does not serve.
  /// On the CPU only.
  virtual Tensor flip_sums(const Flips& flips) const = 0;
};

/// The sums for Φ = softplus, by a kernel for the CPU. Differentiable once, in `u` and the slopes.
Tensor softplus_flip_sums(const Tensor& u, const Tensor& W, const Tensor& signs,
                          std::optional<double> untracked_low = {});
/// The same for local slopes; undefined if one is too large for the kernel's products.
Tensor local_softplus_flip_sums(const Tensor& u, const Flips& flips);

}  // namespace harmonium::detail
