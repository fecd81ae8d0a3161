#pragma once

#include "harmonium/model.hpp"

namespace harmonium::models {

/// The deep Boltzmann machine, with a layer of bits for each of the sizes in "hidden". Like `centred-rbm` it
/// is centred, without which its layers cannot be trained together: with x₀ = v − μ and xₗ = hₗ − ½,
/// E = −a′v − Σₗ (gₗ·xₗ₋₁′Wₗxₗ + bₗ′hₗ). The gain g is 1 for the first layer.
struct Dbm : Model {
  Tensor centre;                    ///< μ, [columns]
  Tensor visible_bias;              ///< a, [columns]
  std::vector<Tensor> W;            ///< For each layer, [units below, its units].
  std::vector<Tensor> hidden_bias;  ///< b of each layer.
  /// It slows the upper weights, which no data anchor. At 1 they soon lock the layers into a few joint
  /// states.
  double gain;

  /// Reads "hidden" and "gain".
  explicit Dbm(const Options& o) : gain(o.number("gain", 0.3)) {
    auto below = o.columns();
    visible("v", binary(below));
    centre = register_buffer("centre", torch::full({below}, 0.5));
    visible_bias = register_parameter("visible_bias", torch::zeros({below}));
    for (const auto size : o.sizes("hidden", {500, 1000})) {
      const auto number = std::to_string(W.size() + 1);
      hidden("h" + number, binary(size));
      W.push_back(register_parameter(
          "W" + number, (W.empty() ? 0.01 : 0.03) * torch::randn({std::exchange(below, size), size})));
      hidden_bias.push_back(register_parameter("hidden_bias" + number, torch::zeros({size})));
    }
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    auto total = v.matmul(visible_bias), below = v - centre;
    for (size_t l = 0; l < W.size(); ++l) {
      const auto& bits = h[hidden_layer()[l].name];
      const auto above = bits - 0.5;
      total = total + (l == 0 ? 1 : gain) * (below.matmul(W[l]) * above).sum(1) + bits.matmul(hidden_bias[l]);
      below = above;
    }
    return -total;
  }

  void initialise(const Batch& data) override {
    centre.copy_(data.mean(data.values));
    visible_bias.copy_(centre.logit(1e-3));
  }

  TrainingDefaults training_defaults(const DataSize& data) const override {
    const auto first = std::clamp<int64_t>(2 * data.columns, 32, 500);
    return {.objective = "sml", .model_options = {{"hidden", std::vector{first, first / 2}}}};
  }
};

}  // namespace harmonium::models
