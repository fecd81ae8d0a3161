#pragma once

#include "harmonium/model.hpp"

namespace harmonium::models {

/// One-hot sites under double-rectified (dReLU) hidden units, which have a parabola of their own on each side
/// of zero: E = Σ ½γ₊h₊² + ½γ₋h₋² + θ₊h₊ + θ₋h₋ − v′Wh − field′v, with h₊ = max(h, 0) and h₋ = min(h, 0).
struct SequenceRbm : Model {
  Tensor W;                ///< [sites, states, hidden]
  Tensor field;            ///< [sites, states]
  Tensor log_gamma_plus;   ///< log γ₊, [hidden]
  Tensor log_gamma_minus;  ///< log γ₋, [hidden]
  Tensor theta_plus;       ///< θ₊, [hidden]
  Tensor theta_minus;      ///< θ₋, [hidden]

  /// Reads "states" and "hidden".
  explicit SequenceRbm(const Options& o) {
    const auto sites = o.columns(), states = o.size("states"), k = o.size("hidden", 100);
    visible("v", one_hot(sites, states));
    hidden("h", real(k));
    W = register_parameter("W", 0.1 / std::sqrt(sites) * torch::randn({sites, states, k}));
    field = register_parameter("field", torch::zeros({sites, states}));
    log_gamma_plus = register_parameter("log_gamma_plus", torch::zeros({k}));
    log_gamma_minus = register_parameter("log_gamma_minus", torch::zeros({k}));
    theta_plus = register_parameter("theta_plus", torch::zeros({k}));
    theta_minus = register_parameter("theta_minus", torch::zeros({k}));
    centre_ = register_buffer("centre", torch::zeros({sites * states}));
  }

  Tensor energy(const Tensor& v, const Hidden& hidden) override {
    const auto& h = hidden["h"];
    const auto above = h.relu(), below = h - above, weights = W.flatten(0, 1);
    const auto potential = 0.5 * log_gamma_plus.exp() * above.square() + theta_plus * above +
                           0.5 * log_gamma_minus.exp() * below.square() + theta_minus * below;
    return (potential - h * (v.matmul(weights) - centre_.matmul(weights))).sum(1) - v.matmul(field.flatten());
  }

  void initialise(const Batch& data) override {
    centre_.copy_(data.mean(data.values));
    field.copy_((centre_ + 1e-3).log().view_as(field));
  }

  TrainingDefaults training_defaults(const DataSize& /*data*/) const override {
    return {.objective = "sml", .objective_options = {{"k", 3}}, .learning_rate = 1e-3, .reads_states = true};
  }

 private:
  Tensor centre_;  // The mean row. Inputs are measured from it, so that conserved sites do not act as biases.
};

}  // namespace harmonium::models
