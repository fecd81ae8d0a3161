#pragma once

#include "harmonium/models/picture.hpp"

namespace harmonium::models {

/// The convolutional Gaussian–binary RBM: E = ½‖(v − a)/σ‖² − Σ hₖ·(Wₖ∗(v/σ) + bₖ), with one a and one σ for
/// each channel.
struct ConvGrbm : Model {
  Picture picture;      ///< The layout of a row.
  int64_t stride;       ///< Between the places where a filter is applied.
  Tensor W;             ///< [filters, channels, size, size]
  Tensor visible_bias;  ///< a, [channels]
  Tensor hidden_bias;   ///< b, [filters]
  Tensor log_sigma;     ///< log σ, [channels]

  /// Reads "hidden", "size" and "stride".
  explicit ConvGrbm(const Options& o) : picture(o), stride(o.size("stride", 1)) {
    const auto k = o.size("hidden", 16);
    W = register_parameter("W", 0.01 * torch::randn(picture.filters(k, o.size("size", 5))));
    visible_bias = register_parameter("visible_bias", torch::zeros({picture.channels}));
    hidden_bias = register_parameter("hidden_bias", torch::zeros({k}));
    log_sigma = register_parameter("log_sigma", torch::zeros({picture.channels}));
    visible("v", real(picture.size()));
    hidden("h", binary(picture.responses(W, stride)));
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    const auto x = picture(v), scale = (-log_sigma).exp().view({-1, 1, 1});
    return 0.5 * ((x - visible_bias.view({-1, 1, 1})) * scale).square().sum({1, 2, 3}) -
           (torch::conv2d(x, W * scale, hidden_bias, stride) * h["h"]).sum({1, 2, 3});
  }

  void initialise(const Batch& data) override {
    const auto x = picture(data.values);
    visible_bias.copy_(x.mean({0, 2, 3}));
    log_sigma.copy_(0.5 * x.var({0, 2, 3}, false).clamp_min(1e-12).log());
  }

  TrainingDefaults training_defaults(const DataSize& /*data*/) const override {
    return {.objective = "cd",
            .learning_rate = 1e-3,
            .steps = 5000,
            .input = TrainingDefaults::Input::whitened,
            .patch_side = 12};
  }
};

}  // namespace harmonium::models
