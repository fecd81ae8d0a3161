#pragma once

#include "harmonium/model.hpp"

namespace harmonium::models {

/// Bits under real hidden units, whose means are linear in v: E = ½‖h‖² − v′Wh − a′v − b′h. As the top layer
/// of a stack it gives codes that are not confined to [0, 1].
struct LinearRbm : Model {
  Tensor W;             ///< [columns, hidden]
  Tensor visible_bias;  ///< a, [columns]
  Tensor hidden_bias;   ///< b, [hidden]

  /// Reads "hidden".
  explicit LinearRbm(const Options& o) {
    const auto d = o.columns(), k = o.size("hidden", 30);
    visible("v", binary(d));
    hidden("h", real(k));
    W = register_parameter("W", 0.01 * torch::randn({d, k}));
    visible_bias = register_parameter("visible_bias", torch::zeros({d}));
    hidden_bias = register_parameter("hidden_bias", torch::zeros({k}));
  }

  Tensor energy(const Tensor& v, const Hidden& hidden) override {
    const auto& h = hidden["h"];
    return (h * (0.5 * h - v.matmul(W) - hidden_bias)).sum(1) - v.matmul(visible_bias);
  }

  void initialise(const Batch& data) override { visible_bias.copy_(data.mean(data.values).logit(1e-3)); }

  TrainingDefaults training_defaults(const DataSize& data) const override {
    return {.objective = "sml",
            .objective_options = {{"k", 5}},
            .learning_rate = 1e-3,
            .model_options = {{"hidden", std::clamp<int64_t>(data.columns, 1, 30)}}};
  }
};

}  // namespace harmonium::models
