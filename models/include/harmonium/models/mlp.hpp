#pragma once

#include <torch/nn/modules/linear.h>

#include "harmonium/model.hpp"

namespace harmonium::models {

/// A deep, smooth, fully visible energy: E = network(v) + ½‖v‖². The network grows at most linearly, so the
/// quadratic term keeps the density normalisable.
struct Mlp : Model {
  std::vector<torch::nn::Linear> layers;  ///< Of the network.

  /// Reads "hidden", the width of each layer.
  explicit Mlp(const Options& o) {
    auto inputs = o.columns();
    visible("v", real(inputs));
    auto sizes = o.sizes("hidden", {256, 256});
    sizes.push_back(1);
    for (const auto outputs : sizes) {
      layers.push_back(
          register_module("layer" + std::to_string(layers.size()), torch::nn::Linear(inputs, outputs)));
      inputs = outputs;
    }
  }

  Tensor energy(const Tensor& v, const Hidden& /*h*/) override {
    auto x = layers.front()(v);
    for (size_t i = 1; i < layers.size(); ++i) x = layers[i](x * x.sigmoid());
    return x.squeeze(1) + 0.5 * v.square().sum(1);
  }

  TrainingDefaults training_defaults(const DataSize& data) const override {
    const auto size = std::clamp<int64_t>(data.rows / 50, 32, 256);
    return {.objective = data.columns <= 32 ? "sm" : "ssm",
            .learning_rate = 1e-3,
            .model_options = {{"hidden", std::vector{size, size}}},
            .input = TrainingDefaults::Input::whitened,
            .over_levels = true,
            .weighs_clusters = true};
  }
};

}  // namespace harmonium::models
