#pragma once

#include <torch/types.h>

#include <functional>

// Training steps written by hand in bare LibTorch, each with an SGD update.
namespace harmonium::benchmark {

using Step = std::function<void()>;

constexpr double learning_rate = 1e-4;

/// CD-1 for an RBM, with its gradient written out: five matrix products and no autograd.
Step cd_by_hand(const torch::Tensor& data, int64_t hidden);

/// Score matching from the closed-form loss, differentiated by autograd.
Step grbm_sm_by_hand(const torch::Tensor& data, int64_t hidden);
Step mpot_sm_by_hand(const torch::Tensor& data, int64_t means, int64_t covariances);

/// Score matching from a free energy, with one backward pass for each dimension.
Step mcrbm_sm_by_dimension(const torch::Tensor& data, int64_t means, int64_t filters, int64_t pools);
Step mlp_sm_by_dimension(const torch::Tensor& data, int64_t width);

/// Pseudo-likelihood from each site's field, differentiated by autograd. Spins have 1 state.
Step pairwise_pl_by_hand(const torch::Tensor& data, int64_t states);

void descend(const torch::Tensor& loss, const std::vector<torch::Tensor>& parameters);

}  // namespace harmonium::benchmark
