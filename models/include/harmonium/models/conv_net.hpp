#pragma once

#include <torch/nn/modules/conv.h>

#include "harmonium/models/picture.hpp"

namespace harmonium::models {

/// A deep, smooth energy for pictures of any size: convolutions with SiLU after each, summed over the pixels
/// with a weight for each channel of the last, plus ½‖v‖².
struct ConvNet : Model {
  Picture picture;
  int64_t pool;
  std::vector<torch::nn::Conv2d> layers;
  Tensor weights;

  explicit ConvNet(const Options& o) : picture(o), pool(o.size("pool", 1)) {
    visible("v", real(picture.size()));
    const auto side = o.size("size", 3);
    auto inputs = picture.channels;
    for (const auto outputs : o.sizes("hidden", {16, 16})) {
      const auto options = torch::nn::Conv2dOptions(inputs, outputs, side).padding(side / 2);
      layers.push_back(register_module("layer" + std::to_string(layers.size()), torch::nn::Conv2d(options)));
      inputs = outputs;
    }
    weights = register_parameter("weights", torch::randn({inputs}) / std::sqrt(inputs));
  }

  Tensor energy(const Tensor& v, const Hidden& /*h*/) override {
    auto x = torch::silu(layers.front()(picture(v)));
    if (pool > 1) x = torch::avg_pool2d(x, pool, pool, 0, /*ceil_mode=*/true);
    for (size_t i = 1; i < layers.size(); ++i) x = torch::silu(layers[i](x));
    return (x * weights.view({-1, 1, 1})).sum({1, 2, 3}) + 0.5 * v.square().sum(1);
  }
};

}  // namespace harmonium::models
