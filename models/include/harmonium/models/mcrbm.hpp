#pragma once

#include "harmonium/model.hpp"

namespace harmonium::models {

/// The mean–covariance RBM: binary units c gate pooled squared filters, and binary units m shift the mean.
/// E = ½ Σₖ cₖ Σ_f P_fk (C_f′v)² − d′c + ½‖v‖² − a′v − v′Wm − b′m, with P ≥ 0.
struct Mcrbm : Model {
  Tensor W;                ///< [columns, hidden]
  Tensor visible_bias;     ///< a, [columns]
  Tensor hidden_bias;      ///< b, [hidden]
  Tensor C;                ///< [columns, filters]
  Tensor P;                ///< [filters, covariance]
  Tensor covariance_bias;  ///< d, [covariance]

  /// Reads "hidden", "filters" and "covariance".
  explicit Mcrbm(const Options& o) {
    const auto d = o.columns(), means = o.size("hidden", 81);
    const auto filters = o.size("filters", 576), pools = o.size("covariance", 576);
    visible("v", real(d));
    hidden("covariance", binary(pools));
    hidden("mean", binary(means));
    W = register_parameter("W", 0.01 * torch::randn({d, means}));
    visible_bias = register_parameter("visible_bias", torch::zeros({d}));
    hidden_bias = register_parameter("hidden_bias", torch::zeros({means}));
    C = register_parameter("C", torch::randn({d, filters}) / std::sqrt(d + filters));
    // Each pool starts on the filters that share its stretch of the unit interval.
    const auto gap =
        (torch::arange(filters).unsqueeze(1) + 0.5) / filters - (torch::arange(pools) + 0.5) / pools;
    P = register_parameter("P", (1 - gap.abs() * std::min(filters, pools)).clamp_min(0));
    covariance_bias = register_parameter("covariance_bias", torch::full({pools}, 2.0));
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    return ((0.5 * v.matmul(C).square().matmul(P) - covariance_bias) * h["covariance"]).sum(1) +
           0.5 * v.square().sum(1) - v.matmul(visible_bias) -
           ((v.matmul(W) + hidden_bias) * h["mean"]).sum(1);
  }

  void constrain() override { P.clamp_min_(0); }

  TrainingDefaults training_defaults(const DataSize& data) const override {
    const auto pools = std::clamp<int64_t>(2 * data.columns, 1, 576);
    return {.objective = "sm",
            .model_options = {{"hidden", std::clamp<int64_t>(data.columns, 1, 81)},
                              {"filters", pools},
                              {"covariance", pools}},
            .input = TrainingDefaults::Input::whitened,
            .deviation = 0.5,
            .weighs_clusters = true};
  }
};

}  // namespace harmonium::models
