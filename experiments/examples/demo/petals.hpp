#pragma once

#include <harmonium/harmonium.hpp>

namespace harmonium::demo {

/// A picture is a sum of the petals that are on, plus Gaussian noise: E = (½‖v‖² − (v′W + b)h)/σ².
struct Petals : Model {
  Tensor W, b, log_sigma;

  Petals(int64_t pixels, int64_t petals) {
    visible("v", real(pixels));
    hidden("h", binary(petals));
    W = register_parameter("W", 0.02 * torch::randn({pixels, petals}));
    b = register_parameter("b", torch::zeros({petals}));
    log_sigma = register_parameter("log_sigma", torch::zeros({}));
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    const auto match = ((v.matmul(W) + b) * h["h"]).sum(1);
    return (0.5 * v.square().sum(1) - match) / log_sigma.exp().square();
  }
};

}  // namespace harmonium::demo
