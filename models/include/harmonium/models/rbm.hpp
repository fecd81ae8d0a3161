#pragma once

#include "harmonium/model.hpp"

/// The built-in energies. Each also reads the number of columns, or the shape of a row, from its options.
namespace harmonium::models {

/// The restricted Boltzmann machine: E = −v′Wh − a′v − b′h.
struct Rbm : Model {
  Tensor W;             ///< [columns, hidden]
  Tensor visible_bias;  ///< a, [columns]
  Tensor hidden_bias;   ///< b, [hidden]

  /// Reads "hidden".
  explicit Rbm(const Options& o) {
    const auto d = o.columns(), k = o.size("hidden", 500);
    visible("v", binary(d));
    hidden("h", binary(k));
    W = register_parameter("W", 0.01 * torch::randn({d, k}));
    visible_bias = register_parameter("visible_bias", torch::zeros({d}));
    hidden_bias = register_parameter("hidden_bias", torch::zeros({k}));
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    return -((v.matmul(W) + hidden_bias) * h["h"]).sum(1) - v.matmul(visible_bias);
  }

  void initialise(const Batch& data) override { visible_bias.copy_(data.mean(data.values).logit(1e-3)); }

  TrainingDefaults training_defaults(const DataSize& data) const override {
    const Options size{{"hidden", std::clamp<int64_t>(2 * data.columns, 32, 500)}};
    // In a long row, as of pixels, the neighbours give each bit away, and pseudo-likelihood learns no more.
    if (data.columns <= 600) return {.objective = "pl", .steps = 20'000, .model_options = size};
    // Adam's steps outrun the chains there.
    return {.objective = "sml",
            .objective_options = {{"k", 5}},
            .optimiser = "sgd",
            .learning_rate = 0.05,
            .steps = 20'000,
            .model_options = size};
  }
};

}  // namespace harmonium::models
