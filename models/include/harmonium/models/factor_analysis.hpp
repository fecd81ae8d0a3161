#pragma once

#include "harmonium/model.hpp"

namespace harmonium::models {

/// Factor analysis: E = ½‖(v − a − Wh)/σ‖² + ½‖h‖², so that v is Gaussian with the covariance WW′ + σ².
struct FactorAnalysis : Model {
  Tensor W;             ///< [columns, hidden]
  Tensor visible_bias;  ///< a, [columns]
  Tensor log_sigma;     ///< log σ, [columns]

  /// Reads "hidden", the number of factors.
  explicit FactorAnalysis(const Options& o) {
    const auto d = o.columns(), k = o.size("hidden", std::clamp<int64_t>(d / 2, 1, 10));
    visible("v", real(d));
    hidden("h", real(k));
    W = register_parameter("W", 0.3 * torch::randn({d, k}) / std::sqrt(k));
    visible_bias = register_parameter("visible_bias", torch::zeros({d}));
    log_sigma = register_parameter("log_sigma", torch::zeros({d}));
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    return 0.5 * (((v - visible_bias - h["h"].matmul(W.t())) / log_sigma.exp()).square().sum(1) +
                  h["h"].square().sum(1));
  }

  void initialise(const Batch& data) override {
    visible_bias.copy_(data.mean(data.values));
    log_sigma.copy_(0.5 * data.mean((data.values - visible_bias).square()).clamp_min(1e-12).log());
    W.mul_(log_sigma.exp().unsqueeze(1));
  }

  TrainingDefaults training_defaults(const DataSize& /*data*/) const override {
    return {.objective = "sm", .learning_rate = 0.01, .input = TrainingDefaults::Input::standardised};
  }
};

}  // namespace harmonium::models
