#pragma once

#include "derive/joint_terms.hpp"
#include "structure/program/joint_plan.hpp"

namespace harmonium::detail {

/// p(h|v) of coupled units: in each group, a mixture over its states of independent and Gaussian units.
class Joint : public std::enable_shared_from_this<Joint> {
 public:
  /// Refuses, by the block's name, units that cannot be normalised in some state.
  Joint(std::shared_ptr<const Elimination> order, const std::vector<Fit>& fits, const JointTerms& terms);

  Tensor free_energy() const;
  /// Each block's marginals, and joint samples. Call it on an object that a shared pointer owns.
  Conditionals conditionals() const;

  /// The mean of a statistic of `plan_joint`, for each of its columns.
  Tensor moment(int64_t state, const JointStatistic& statistic) const;
  /// [rows, groups]
  Tensor covariance(const JointSlot& a, const JointSlot& b) const;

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
  /// The mean and the covariance of the Gaussian places, with a last place that holds 1. Each is indexed by
  /// the state and the places, and is then [rows or 1, groups].
  struct GaussianMoments {
    std::vector<std::vector<Tensor>> mean;
    std::vector<std::vector<std::vector<Tensor>>> covariance;
  };
  const GaussianMoments& gaussian_moments() const;
  /// Of a slot's T, given that its group is in its state. A slot without `units` stands for all of a block.
  Tensor mean_in_state(const JointSlot& slot) const;
  Tensor covariance_in_state(const JointSlot& a, const JointSlot& b) const;
  Tensor sample(Generator& generator) const;

  std::shared_ptr<const Elimination> order_;
  Tensor base_;
  Tensor log_masses_;        // [rows, states, groups]
  BlockConditionals given_;  // For each independent block, over rows · states.
  Tensor factor_;            // L, where the Gaussians' precision is LL′.
  Tensor whitened_field_;    // L⁻¹·field, with a last axis of 1.
  mutable Tensor probabilities_;
  mutable GaussianMoments gaussian_moments_;
};

}  // namespace harmonium::detail
