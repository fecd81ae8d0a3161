#pragma once

#include "derive/moves/potential.hpp"

namespace harmonium::detail {

/// `Potential` for some chains, with their units on a domain at its positions too.
class ChainPotential {
 public:
  /// `held` marks the units that stay as they are in `v`. It and `beta` may be undefined.
  ChainPotential(Derivation& derivation, Tensor v, const Tensor& held, const Tensor& beta);

  /// Whether the force is the score at x itself.
  bool is_plain() const { return charts_.is_plain() && !curved_; }
  Tensor position(Generator& generator) const;
  Tensor visible(const Tensor& x) const { return charts_.visible(on_domains(x)); }
  /// [rows, 1]
  Tensor value(const Tensor& x) const;
  Tensor force(const Tensor& x) const;

 private:
  /// `x` with `function(domain, units, its columns, its slice)` in the blocks that have a domain.
  template <typename Function>
  Tensor mapped_blocks(const Tensor& x, const Function& function) const;
  Tensor on_domains(const Tensor& x) const;
  Tensor log_stretch(const Tensor& x) const;

  Potential charts_;
  const Layer& layer_;
  Tensor v_;
  Tensor free_;  // Undefined if no block has a domain.
  bool curved_ = false;
};

/// Rows with the sines of their angles appended, and the cosines in their place, so that means can be taken.
Tensor for_averaging(const Layer& layer, const Tensor& v);
/// The mean of such rows as a point on each domain: the direction of the mean vector, for an angle or a
/// sphere. `rows` has NaN in the units that are free.
Tensor from_average(const Layer& layer, const Tensor& mean, const Tensor& rows);

}  // namespace harmonium::detail
