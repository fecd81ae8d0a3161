#pragma once

#include "harmonium/models/picture.hpp"

namespace harmonium::models {

/// The convolutional binary RBM: E = −Σ hₖ·(Wₖ∗v + bₖ) − a·v, with one a for each channel.
struct ConvRbm : Model {
  Picture picture;
  int64_t stride;
  Tensor W, visible_bias, hidden_bias;

  explicit ConvRbm(const Options& o) : picture(o), stride(o.size("stride", 1)) {
    const auto k = o.size("hidden", 16);
    W = register_parameter("W", 0.01 * torch::randn(picture.filters(k, o.size("size", 5))));
    visible_bias = register_parameter("visible_bias", torch::zeros({picture.channels}));
    hidden_bias = register_parameter("hidden_bias", torch::zeros({k}));
    visible("v", binary(picture.size()));
    hidden("h", binary(picture.responses(W, stride)));
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    const auto x = picture(v);
    return -(torch::conv2d(x, W, hidden_bias, stride) * h["h"]).sum({1, 2, 3}) -
           (x * visible_bias.view({-1, 1, 1})).sum({1, 2, 3});
  }

  void initialise(const Batch& data) override {
    visible_bias.copy_(data.mean(picture(data.values).mean({2, 3})).logit(1e-3));
  }
};

}  // namespace harmonium::models
