#pragma once

#include "harmonium/model.hpp"

namespace harmonium::models {

/// Larochelle and Bengio's RBM of bits x and a one-hot label y: E = −(x′W + y′U + b′)h − a′x − c′y.
struct ClassRbm : Model {
  Tensor W;             ///< [bits, hidden]
  Tensor U;             ///< [classes, hidden]
  Tensor visible_bias;  ///< a, [bits]
  Tensor label_bias;    ///< c, [classes]
  Tensor hidden_bias;   ///< b, [hidden]

  /// Reads "classes" and "hidden".
  explicit ClassRbm(const Options& o) {
    const auto d = o.columns() - 1, classes = o.size("classes"), k = o.size("hidden", 1000);
    visible("x", binary(d));
    visible("y", one_hot(1, classes));
    hidden("h", binary(k));
    W = register_parameter("W", 0.01 * torch::randn({d, k}));
    U = register_parameter("U", 0.1 * torch::randn({classes, k}));
    visible_bias = register_parameter("visible_bias", torch::zeros({d}));
    label_bias = register_parameter("label_bias", torch::zeros({classes}));
    hidden_bias = register_parameter("hidden_bias", torch::zeros({k}));
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    const auto x = columns_of(v, "x"), y = columns_of(v, "y");
    return -((x.matmul(W) + y.matmul(U) + hidden_bias) * h["h"]).sum(1) - x.matmul(visible_bias) -
           y.matmul(label_bias);
  }

  void initialise(const Batch& data) override {
    visible_bias.copy_(data.mean(columns_of(data.values, "x")).logit(1e-3));
    label_bias.copy_((data.mean(columns_of(data.values, "y")) + 1e-3).log());
  }
  TrainingDefaults training_defaults(const DataSize& /*data*/) const override {
    return {.objective = "sml", .steps = 12'000, .reads_labels = true, .target_weight = 100};
  }
};

}  // namespace harmonium::models
