#pragma once

#include <torch/nn/modules/conv.h>

#include "harmonium/models/picture.hpp"

namespace harmonium::models {

/// A deep, smooth energy for pictures of any size: E = Σ αₖ log(1 + zₖ²) + ½λ‖v‖², where z comes from
/// convolutions with SiLU between them. The first filters sum to zero, so z ignores the overall brightness.
struct ConvNet : Model {
  Picture picture;  ///< The layout of a row.
  int64_t margin;   ///< Half a filter's side.
  int64_t pool;     ///< The side of the squares that are averaged after the first layer; 1 for none.
  std::vector<torch::nn::Conv2d> layers;  ///< The convolutions.
  Tensor log_alpha;                       ///< log α, [channels of the last layer]
  Tensor log_precision;                   ///< log λ, [1]

  /// Reads "hidden", which has the channels of each layer, "size" and "pool".
  explicit ConvNet(const Options& o) : picture(o), margin(o.size("size", 3) / 2), pool(o.size("pool", 1)) {
    if (margin == 0) throw Error("option 'size' is the filters' side, and must be at least 2");
    visible("v", real(picture.size()));
    auto inputs = picture.channels;
    for (const auto outputs : o.sizes("hidden", {16, 16})) {
      const auto options =
          torch::nn::Conv2dOptions(inputs, outputs, o.size("size", 3)).padding(layers.empty() ? 0 : margin);
      layers.push_back(register_module("layer" + std::to_string(layers.size()), torch::nn::Conv2d(options)));
      inputs = outputs;
    }
    log_alpha = register_parameter("log_alpha", torch::zeros({inputs}));
    log_precision = register_parameter("log_precision", torch::zeros({1}));
  }

  Tensor energy(const Tensor& v, const Hidden& /*h*/) override {
    const auto& W = layers.front()->weight;
    auto z = torch::conv2d(torch::replication_pad2d(picture(v), {margin, margin, margin, margin}),
                           W - W.mean({1, 2, 3}, true), layers.front()->bias);
    for (size_t i = 1; i < layers.size(); ++i) {
      z = torch::silu(z);
      z = layers[i](i == 1 && pool > 1 ? torch::avg_pool2d(z, pool, pool, 0, /*ceil_mode=*/true) : z);
    }
    return (log_alpha.exp().view({-1, 1, 1}) * z.square().log1p()).sum({1, 2, 3}) +
           0.5 * log_precision.exp() * v.square().sum(1);
  }

  void initialise(const Batch& data) override {
    log_precision.fill_(-2 - data.values.square().mean().clamp_min(1e-12).log());
  }

  TrainingDefaults training_defaults(const DataSize& /*data*/) const override {
    return {.objective = "dsm",
            .objective_options = {{"sigma", 0.05}},
            .steps = 3000,
            .input = TrainingDefaults::Input::scaled,
            .patch_side = 12};
  }
};

}  // namespace harmonium::models
