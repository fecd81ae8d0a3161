#pragma once

#include "harmonium/model.hpp"

namespace harmonium::models {

/// The product of Student-t experts: E = Σₖ sₖ(1 + ½(Cₖ′v)²) + (1 − γₖ) log sₖ.
struct Pot : Model {
  Tensor C;          ///< [columns, experts]
  Tensor log_gamma;  ///< log γ, [experts]

  /// Reads "hidden", the number of experts.
  explicit Pot(const Options& o) {
    const auto d = o.columns(), k = o.size("hidden", 2 * d);
    visible("v", real(d));
    hidden("scale", positive(k));
    C = register_parameter("C", torch::randn({d, k}) / std::sqrt(d));
    log_gamma = register_parameter("log_gamma", torch::zeros({k}));
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    const auto& s = h["scale"];
    return (s * (1 + 0.5 * v.matmul(C).square()) + (1 - log_gamma.exp()) * s.log()).sum(1);
  }

  TrainingDefaults training_defaults(const DataSize& /*data*/) const override {
    return {.objective = "sm", .input = TrainingDefaults::Input::whitened};
  }
};

}  // namespace harmonium::models
