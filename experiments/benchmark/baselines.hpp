#pragma once

#include <torch/types.h>

#include "timing.hpp"

// Steps written by hand in bare LibTorch. Those that train end in an SGD update.
namespace harmonium::benchmark {

constexpr double learning_rate = 1e-4;

inline torch::Tensor learned(const torch::Tensor& start) { return start.requires_grad_(); }

/// Quicker than torch::bernoulli.
inline torch::Tensor draw(const torch::Tensor& probabilities) {
  return torch::rand_like(probabilities).lt_(probabilities);
}

/// CD-1 for an RBM, with its gradient written out: five matrix products and no autograd. Kept chains
/// (SML) take a sixth.
Step cd_by_hand(const torch::Tensor& data, int64_t hidden, bool persistent = false);

/// One step of annealed importance sampling for an RBM, between two inverse temperatures.
Step ais_by_hand(const torch::Tensor& data, int64_t hidden, double from, double to);

/// A trajectory of leapfrog steps for mPoT, with the force written out.
Step mpot_leapfrog_by_hand(const torch::Tensor& data, int64_t means, int64_t covariances, int64_t steps);

/// Score matching from the closed-form loss, differentiated by autograd.
Step grbm_sm_by_hand(const torch::Tensor& data, int64_t hidden);
Step mpot_sm_by_hand(const torch::Tensor& data, int64_t means, int64_t covariances);

/// Score matching from a free energy, with one backward pass for each dimension.
Step mcrbm_sm_by_dimension(const torch::Tensor& data, int64_t means, int64_t filters, int64_t pools);
Step mlp_sm_by_dimension(const torch::Tensor& data, int64_t width);

/// Pseudo-likelihood from each site's field, with its gradient written out. Spins have 1 state.
Step pairwise_pl_by_hand(const torch::Tensor& data, int64_t states);

void descend(const torch::Tensor& loss, const std::vector<torch::Tensor>& parameters);

}  // namespace harmonium::benchmark
