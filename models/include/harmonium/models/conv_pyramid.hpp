#pragma once

#include <torch/nn/modules/conv.h>

#include "harmonium/models/picture.hpp"

namespace harmonium::models {

/// An energy for pictures of any size under noise of any level σ: E = Σ αₖ(σ) log(1 + zₖ²) + ½λ‖v‖². The
/// responses z come from convolutions of v/σ, in which the noise always has deviation 1. They are taken at
/// the picture's own scale, at half of it, and so on, since strong noise leaves only coarse structure.
struct ConvPyramid : Model {
  Picture picture;                        ///< The layout of a row.
  torch::nn::Conv2d first{nullptr};       ///< Its filters sum to zero, so z ignores the overall brightness.
  std::vector<torch::nn::Conv2d> layers;  ///< Two for each scale.
  Tensor log_alpha;                       ///< log α at σ = 1, for the channels of all scales.
  Tensor alpha_power;                     ///< α is proportional to σ to this power.
  Tensor log_precision;                   ///< log λ, [1]

  /// Reads "hidden", which has the channels of each scale, and the levels "lowest" and "highest".
  explicit ConvPyramid(const Options& o) : picture(o) {
    visible("v", real(picture.size()));
    noise_levels({o.number("lowest", 0.05), o.number("highest", 1)});
    const auto sizes = o.sizes("hidden", {16, 32, 32});
    first = register_module("first", torch::nn::Conv2d(picture.channels, sizes.front(), 3));
    int64_t inputs = sizes.front(), responses = 0;
    for (const auto outputs : sizes) {
      for (int i = 0; i < 2; ++i) {
        const auto options = torch::nn::Conv2dOptions(std::exchange(inputs, outputs), outputs, 3).padding(1);
        layers.push_back(
            register_module("layer" + std::to_string(layers.size()), torch::nn::Conv2d(options)));
      }
      responses += outputs;
    }
    log_alpha = register_parameter("log_alpha", torch::zeros({responses}));
    alpha_power = register_parameter("alpha_power", torch::zeros({responses}));
    log_precision = register_parameter("log_precision", torch::zeros({1}));
  }

  Tensor energy(const Tensor& v, const Hidden& /*h*/) override {
    const auto sigma = level_of(v);
    auto z = torch::conv2d(torch::replication_pad2d(picture(v / sigma), {1, 1, 1, 1}),
                           first->weight - first->weight.mean({1, 2, 3}, true), first->bias);
    std::vector<Tensor> totals;
    for (size_t i = 0; i < layers.size(); i += 2) {
      z = torch::silu(z);
      if (i > 0) z = 2 * torch::avg_pool2d(z, 2, 2, 0, /*ceil_mode=*/true);  // The noise keeps its deviation.
      z = layers[i + 1](torch::silu(layers[i](z)));
      totals.push_back(z.square().log1p().sum({2, 3}));
    }
    return ((log_alpha + alpha_power * sigma.log()).exp() * torch::cat(totals, 1)).sum(1) +
           0.5 * log_precision.exp() * v.square().sum(1);
  }

  void initialise(const Batch& data) override {
    log_precision.fill_(-4 - data.values.square().mean().clamp_min(1e-12).log());
  }

  TrainingDefaults training_defaults(const DataSize& /*data*/) const override {
    return {.objective = "dsm",
            .objective_options = {{"antithetic_below", 0}},
            .steps = 3000,
            .input = TrainingDefaults::Input::scaled,
            .patch_side = 16};
  }
};

}  // namespace harmonium::models
