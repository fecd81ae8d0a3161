#pragma once

#include <harmonium/harmonium.hpp>

namespace harmonium::demo {

/// Each hidden unit stands for a stroke. It turns its pixels on, and costs b for being there at all.
struct Strokes : Model {
  Tensor W, a, b;

  Strokes(int64_t pixels, int64_t strokes) {
    visible("v", binary(pixels));
    hidden("h", binary(strokes));
    W = register_parameter("W", 0.1 * torch::randn({pixels, strokes}));
    a = register_parameter("a", torch::ones({pixels}));
    b = register_parameter("b", torch::zeros({strokes}));
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    return v.matmul(a) + ((b - (v - 0.25).matmul(W)) * h["h"]).sum(1);
  }
};

}  // namespace harmonium::demo
