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
    constexpr int64_t steps = 20'000;
    const auto hidden = std::clamp<int64_t>(2 * data.columns, 32, 500);
    // As many Gibbs steps as the size allows, and more of them keep up with a higher rate. A small model
    // needs fewer, since its chains are tempered.
    const auto k = data.columns <= 64 ? 5 : std::clamp<int64_t>(750'000 / (data.columns * hidden), 5, 30);
    // In a long row, as of pixels, the neighbours give each bit away, and Adam's steps outrun the chains.
    const bool wide = data.columns > 600;
    const TrainingDefaults by_flips{.objective = "pl", .steps = steps};
    const TrainingDefaults by_chains{
        .objective = "sml",
        .objective_options = {{"k", k}},
        .optimiser = wide ? "sgd" : "adam",
        .learning_rate = wide ? 0.05 : std::max(0.004, static_cast<double>(k) / 3000),
        .steps = steps,
        .centred = {"W", "visible_bias", "hidden_bias"},
        // A normal prior of variance 1/3 on each weight, which also keeps the modes shallow enough for the
        // chains.
        .weight_decay = 3 / std::max(1.0, static_cast<double>(data.rows))};
    // Pseudo-likelihood wins where columns depend on each other weakly, and loses where some determine
    // others.
    auto defaults = wide ? by_chains : by_flips;
    defaults.rivals = {wide ? by_flips : by_chains};
    defaults.model_options = {{"hidden", hidden}};
    return defaults;
  }
};

}  // namespace harmonium::models
