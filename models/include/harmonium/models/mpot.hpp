#pragma once

#include "harmonium/model.hpp"

namespace harmonium::models {

/// The mean product of Student-t: Gamma units s scale the precision, and binary units m shift the mean.
/// E = Σₖ [sₖ(1 + ½(Cₖ′v)²) + (1 − γₖ) log sₖ] + ½‖v‖² − a′v − v′Wm − b′m.
struct Mpot : Model {
  Tensor W;             ///< [columns, hidden]
  Tensor visible_bias;  ///< a, [columns]
  Tensor hidden_bias;   ///< b, [hidden]
  Tensor C;             ///< [columns, covariance]
  Tensor log_gamma;     ///< log γ, [covariance]
  double filter_norm;   ///< If positive, every column of C is held at this length.

  /// Reads "hidden", "covariance" and "filter_norm".
  explicit Mpot(const Options& o) : filter_norm(o.number("filter_norm", 0)) {
    const auto d = o.columns(), means = o.size("hidden", 81), covariances = o.size("covariance", 576);
    visible("v", real(d));
    hidden("covariance", positive(covariances));
    hidden("mean", binary(means));
    W = register_parameter("W", 0.01 * torch::randn({d, means}));
    visible_bias = register_parameter("visible_bias", torch::zeros({d}));
    hidden_bias = register_parameter("hidden_bias", torch::zeros({means}));
    C = register_parameter("C", torch::randn({d, covariances}) / std::sqrt(d + covariances));
    log_gamma = register_parameter("log_gamma", torch::zeros({covariances}));
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    const auto& s = h["covariance"];
    return (s * (1 + 0.5 * v.matmul(C).square()) + (1 - log_gamma.exp()) * s.log()).sum(1) +
           0.5 * v.square().sum(1) - v.matmul(visible_bias) -
           ((v.matmul(W) + hidden_bias) * h["mean"]).sum(1);
  }

  // If the shapes add up to far more than the dimension, most filters shrink to nothing. Filters that start
  // much shorter than 1 act as Gaussians, and many end as copies of the direction with the lightest tails.
  void initialise(const Batch& /*data*/) override {
    log_gamma.fill_(std::min(0.0, std::log(1.25 * C.size(0) / C.size(1))));
    if (filter_norm <= 0) C.div_(C.square().sum(0).mean().sqrt().clamp_min(1e-12));
  }
  void constrain() override {
    if (filter_norm > 0) C.mul_(filter_norm / C.norm(2, 0).clamp_min(1e-12));
  }

  TrainingDefaults training_defaults(const DataSize& data) const override {
    return {.objective = "sm",
            .model_options = {{"hidden", std::clamp<int64_t>(data.columns, 1, 81)},
                              {"covariance", std::clamp<int64_t>(2 * data.columns, 1, 576)}},
            .input = TrainingDefaults::Input::whitened,
            .deviation = 0.5,
            .weighs_clusters = true};
  }
};

}  // namespace harmonium::models
