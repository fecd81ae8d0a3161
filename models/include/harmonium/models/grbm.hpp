#pragma once

#include "harmonium/model.hpp"

namespace harmonium::models {

/// The Gaussian–binary RBM: E = ½‖(v − a)/σ‖² − (v/σ)′Wh − b′h.
struct Grbm : Model {
  Tensor W;             ///< [columns, hidden]
  Tensor visible_bias;  ///< a, [columns]
  Tensor hidden_bias;   ///< b, [hidden]
  Tensor log_sigma;     ///< log σ, [columns]
  double min_sigma;     ///< A constant column would drive its σ to zero.
  bool narrow;          ///< Start with a small σ and strong weights, and not near the Gaussian.

  /// Reads "hidden", "min_sigma" and "narrow".
  explicit Grbm(const Options& o) : min_sigma(o.number("min_sigma", 0.01)), narrow(o.flag("narrow", true)) {
    const auto d = o.columns(), k = o.size("hidden", 500);
    visible("v", real(d));
    hidden("h", binary(k));
    W = register_parameter("W", 0.01 * torch::randn({d, k}));
    visible_bias = register_parameter("visible_bias", torch::zeros({d}));
    hidden_bias = register_parameter("hidden_bias", torch::zeros({k}));
    log_sigma = register_parameter("log_sigma", torch::zeros({d}));
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    const auto sigma = log_sigma.exp();
    return 0.5 * ((v - visible_bias) / sigma).square().sum(1) -
           (((v / sigma).matmul(W) + hidden_bias) * h["h"]).sum(1);
  }

  void initialise(const Batch& data) override {
    visible_bias.copy_(data.mean(data.values));
    const auto variance = data.mean((data.values - visible_bias).square());
    log_sigma.copy_(0.5 * variance.clamp_min(0.1 * variance.mean() + 1e-12).log());
    // The Gaussian with the data's moments is a plateau, so start narrower, with units that matter.
    // Off-centre data stay on it: their biases could not keep up with the weights, and one mode would take
    // all the mass.
    if (!narrow) return start_near_gaussian();
    if ((visible_bias.square() > 0.1 * variance).any().item<bool>()) return;
    log_sigma.sub_(std::log(2));
    W.normal_(0, std::min(1 / std::sqrt(W.size(0)), 3 / std::sqrt(W.size(1))));
    hidden_bias.copy_(-1 - 0.5 * W.square().sum(0) - (visible_bias / log_sigma.exp()).matmul(W));
  }
  /// Keeps the data's means and variances. Units that are seldom on add skew, which leads off the plateau.
  void start_near_gaussian() {
    constexpr double on = 0.15;
    W.normal_(0, 1 / std::sqrt(std::max(W.size(0), W.size(1))));
    log_sigma.sub_(0.5 * (on * (1 - on) * W.square().sum(1)).log1p());
    const auto centre = visible_bias / log_sigma.exp();
    hidden_bias.copy_(std::log(on / (1 - on)) - (0.5 - on) * W.square().sum(0) - centre.matmul(W));
    visible_bias.sub_(on * log_sigma.exp() * W.sum(1));
  }
  void constrain() override { log_sigma.clamp_min_(std::log(std::max(min_sigma, 1e-12))); }

  TrainingDefaults training_defaults(const DataSize& data) const override {
    // A few units can be summed over, which gives the exact likelihood.
    constexpr int64_t few = 10;
    return {.objective = W.size(1) <= few ? "ml" : "cd",
            .learning_rate = W.size(1) <= few ? 0.01 : 1e-3,
            .model_options = {{"hidden", data.columns <= 32 ? few : std::min<int64_t>(4 * data.columns, 500)},
                              {"narrow", false}},
            .input = TrainingDefaults::Input::whitened};
  }
};

}  // namespace harmonium::models
