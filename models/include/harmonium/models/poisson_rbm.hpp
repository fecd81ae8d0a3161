#pragma once

#include "harmonium/model.hpp"

namespace harmonium::models {

/// An RBM for counts: E = −(v − μ)′SW(h − ½) − a′v − b′h, on the base measure Π 1/vᵢ!, where μ is the data's
/// mean. The fixed diagonal S shrinks the weights of large counts, which would otherwise decide every hidden
/// unit.
struct PoissonRbm : Model {
  Tensor W;             ///< [columns, hidden]
  Tensor visible_bias;  ///< a, [columns]
  Tensor hidden_bias;   ///< b, [hidden]
  Tensor centre;        ///< μ, [columns]

  /// Reads "hidden".
  explicit PoissonRbm(const Options& o) {
    const auto d = o.columns(), k = o.size("hidden", 32);
    visible("v", unbounded_counts(d));
    hidden("h", binary(k));
    W = register_parameter("W", 0.02 * torch::randn({d, k}));
    visible_bias = register_parameter("visible_bias", torch::zeros({d}));
    hidden_bias = register_parameter("hidden_bias", torch::zeros({k}));
    centre = register_buffer("centre", torch::zeros({d}));
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    return -(((v - centre) / (1 + centre).sqrt()).matmul(W) * (h["h"] - 0.5)).sum(1) -
           v.matmul(visible_bias) - h["h"].matmul(hidden_bias);
  }

  void initialise(const Batch& data) override {
    centre.copy_(data.mean(data.values));
    visible_bias.copy_((centre + 1e-3).log());
  }
  TrainingDefaults training_defaults(const DataSize& /*data*/) const override { return {.objective = "cd"}; }
};

}  // namespace harmonium::models
