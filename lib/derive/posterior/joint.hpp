#pragma once

#include "derive/posterior/joint_terms.hpp"

namespace harmonium::detail {

/// L, where the precision is LL′. Refuses, by the block's name, one that is not positive definite.
Tensor cholesky_factor(const Tensor& precision, const std::string& block);

/// p(h|v) of coupled units: in each group, a mixture over its states of independent and Gaussian units.
class Joint : public std::enable_shared_from_this<Joint> {
 public:
  /// Refuses, by the block's name, units that cannot be normalised in some state.
  Joint(std::shared_ptr<const Elimination> order, const std::vector<Fit>& fits, const JointTerms& terms);

  Tensor free_energy() const;
  /// Each block's marginals, and joint samples. Call it on an object that a shared pointer owns.
  Conditionals conditionals() const;

 private:
  class BlockMarginal;

  Tensor add_gaussians(const JointTerms& terms);
  /// [rows, states, groups]
  const Tensor& probabilities() const;
  /// E[Tₛ] of a block in each state, broadcastable to [rows, states, width].
  Tensor statistic_in_states(size_t block, int64_t s) const;
  /// Cov[Tᵢ, Tⱼ] of its units in the same way.
  Tensor covariance_in_states(size_t block, int64_t i, int64_t j) const;
  Tensor inverse_factor() const;
  Tensor gaussian_part(size_t block, const Tensor& by_group) const;
  Tensor sample(Generator& generator) const;

  std::shared_ptr<const Elimination> order_;
  Tensor base_;
  Tensor log_masses_;        // [rows, states, groups]
  BlockConditionals given_;  // For each independent block, over rows · states.
  Tensor factor_;            // L, where the Gaussians' precision is LL′.
  Tensor whitened_field_;    // L⁻¹·field, with a last axis of 1.
  mutable Tensor probabilities_;
};

}  // namespace harmonium::detail
