#pragma once

#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/linear.h>

#include "harmonium/models/picture.hpp"

namespace harmonium::models {

/// A deep energy for whole pictures of one size: E = network(v) + ½λ‖v‖², with a fixed λ. Each convolution
/// halves the sides, and two dense layers follow. The network grows at most linearly, so the quadratic term
/// keeps the density normalisable.
struct Cnn : Model {
  Picture picture;                        ///< The layout of a row.
  double precision;                       ///< λ
  std::vector<torch::nn::Conv2d> layers;  ///< The convolutions.
  torch::nn::Linear dense{nullptr};       ///< Of the last convolution's responses.
  torch::nn::Linear output{nullptr};      ///< To one number.

  /// Reads "hidden", which has the channels of each convolution, and "precision".
  explicit Cnn(const Options& o) : picture(o), precision(o.number("precision", 1)) {
    if (precision <= 0) throw Error("option 'precision' must be positive, or the density has no finite mass");
    visible("v", real(picture.size()));
    auto inputs = picture.channels, height = picture.height, width = picture.width;
    for (const auto outputs : o.sizes("hidden", {16, 32, 64, 64})) {
      const int64_t side = layers.empty() ? 5 : 3;
      const auto options = torch::nn::Conv2dOptions(inputs, outputs, side).stride(2).padding(side / 2);
      layers.push_back(register_module("layer" + std::to_string(layers.size()), torch::nn::Conv2d(options)));
      std::tie(inputs, height, width) = std::tuple(outputs, (height + 1) / 2, (width + 1) / 2);
    }
    dense = register_module("dense", torch::nn::Linear(inputs * height * width, inputs));
    output = register_module("output", torch::nn::Linear(inputs, 1));
  }

  Tensor energy(const Tensor& v, const Hidden& /*h*/) override {
    auto z = picture(v);
    for (auto& layer : layers) z = torch::silu(layer(z));
    return output(torch::silu(dense(z.flatten(1)))).squeeze(1) + 0.5 * precision * v.square().sum(1);
  }

  TrainingDefaults training_defaults(const DataSize& /*data*/) const override {
    return {.objective = "dsm", .learning_rate = 1e-3, .input = TrainingDefaults::Input::scaled};
  }
};

}  // namespace harmonium::models
