#pragma once

#include "harmonium/model.hpp"

namespace harmonium::models {

/// The modern Hopfield network: E = ½‖v‖² − logsumexp(β v′W)/β. Each column of W is a stored pattern.
struct Hopfield : Model {
  double beta;  ///< β
  Tensor W;     ///< [columns, patterns]

  /// Reads "hidden", the number of patterns, and "beta".
  explicit Hopfield(const Options& o) : beta(o.number("beta", 1)) {
    if (beta <= 0) throw Error("option 'beta' is an inverse temperature, and must be positive");
    const auto d = o.columns();
    visible("v", real(d));
    W = register_parameter("W", torch::randn({d, o.size("hidden", 256)}) / std::sqrt(d));
  }

  Tensor energy(const Tensor& v, const Hidden& /*h*/) override {
    return 0.5 * v.square().sum(1) - (beta * v.matmul(W)).logsumexp(1) / beta;
  }

  TrainingDefaults training_defaults(const DataSize& /*data*/) const override {
    return {.objective = "sm",
            .input = TrainingDefaults::Input::whitened,
            .deviation = 1.5,
            .weighs_clusters = true};
  }
};

}  // namespace harmonium::models
