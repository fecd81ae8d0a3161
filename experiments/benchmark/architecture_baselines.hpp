#pragma once

#include <torch/types.h>

#include "timing.hpp"

// Steps written by hand in bare LibTorch, each with an SGD update. Pictures are [rows, 1, side, side].
namespace harmonium::benchmark {

/// Score matching from the closed-form loss, differentiated by autograd.
Step foe_sm_by_hand(const torch::Tensor& pictures, int64_t filters, int64_t size);
Step conv_grbm_sm_by_hand(const torch::Tensor& pictures, int64_t filters, int64_t size, int64_t stride);
Step hopfield_sm_by_hand(const torch::Tensor& data, int64_t patterns);

/// CD-1 with its gradient written out: five convolutions and no autograd.
Step conv_cd_by_hand(const torch::Tensor& pictures, int64_t filters, int64_t size);

/// Denoising score matching for two convolutions with pooling between them, by two passes of autograd.
Step conv_net_dsm_by_hand(const torch::Tensor& pictures, int64_t filters);

/// Score matching for the spike-and-slab RBM, from the closed-form loss.
Step ssrbm_sm_by_hand(const torch::Tensor& data, int64_t hidden);

}  // namespace harmonium::benchmark
