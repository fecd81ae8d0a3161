#pragma once

#include "harmonium/model.hpp"

namespace harmonium::models {

/// The centring trick: E = −(v − μ)′W(h − ½) − a′v − b′h, where μ is the data's mean. These are the RBM's
/// distributions, but a step in W no longer acts as a large step in the biases.
struct CentredRbm : Model {
  Tensor W, visible_bias, hidden_bias, centre;

  explicit CentredRbm(const Options& o) {
    const auto d = o.columns(), k = o.size("hidden", 500);
    visible("v", binary(d));
    hidden("h", binary(k));
    W = register_parameter("W", 0.01 * torch::randn({d, k}));
    visible_bias = register_parameter("visible_bias", torch::zeros({d}));
    hidden_bias = register_parameter("hidden_bias", torch::zeros({k}));
    centre = register_buffer("centre", torch::full({d}, 0.5));
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    return -((v - centre).matmul(W) * (h["h"] - 0.5)).sum(1) - h["h"].matmul(hidden_bias) -
           v.matmul(visible_bias);
  }

  void initialise(const Batch& data) override {
    centre.copy_(data.mean(data.values));
    visible_bias.copy_(centre.logit(1e-3));
  }
};

}  // namespace harmonium::models
