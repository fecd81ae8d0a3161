#pragma once

#include "harmonium/model.hpp"

namespace harmonium::models {

/// The spike-and-slab RBM: each bit h switches a real unit s on, and adds Φ ≥ 0 to the visible units'
/// precision. E = ½v′(Λ + Σ Φᵢhᵢ)v + Σᵢ [½αs² − hs(v′W + αμ) + h(½αμ² − b)].
struct Ssrbm : Model {
  Tensor W;              ///< [columns, hidden]
  Tensor Phi;            ///< Φ, [columns, hidden]
  Tensor log_precision;  ///< log Λ, [columns]
  Tensor log_alpha;      ///< log α, [hidden]
  Tensor mu;             ///< μ, [hidden]
  Tensor hidden_bias;    ///< b, [hidden]
  double filter_norm;    ///< If positive, every column of W is held at this length.

  /// Reads "hidden", "filter_norm", and the starting values "phi", "log_alpha", "mu" and "bias".
  explicit Ssrbm(const Options& o) : filter_norm(o.number("filter_norm", 0)) {
    const auto d = o.columns(), k = o.size("hidden", 500);
    visible("v", real(d));
    hidden("spike", binary(k));
    hidden("slab", real(k));
    W = register_parameter("W", 0.5 * torch::randn({d, k}) / std::sqrt(d + k));
    Phi = register_parameter("Phi", torch::full({d, k}, o.number("phi", 1.0 / static_cast<double>(d + k))));
    log_precision = register_parameter("log_precision", torch::zeros({d}));
    log_alpha = register_parameter("log_alpha", torch::full({k}, o.number("log_alpha", 0)));
    mu = register_parameter("mu", torch::full({k}, o.number("mu", 0)));
    hidden_bias = register_parameter("hidden_bias", torch::full({k}, o.number("bias", -2)));
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    const auto& s = h["slab"];
    const auto alpha = log_alpha.exp(), squares = v.square();
    const auto when_on = 0.5 * squares.matmul(Phi) - s * (v.matmul(W) + alpha * mu) +
                         (0.5 * alpha * mu.square() - hidden_bias);
    return (h["spike"] * when_on + 0.5 * alpha * s.square()).sum(1) +
           0.5 * squares.matmul(log_precision.exp());
  }

  void constrain() override {
    Phi.clamp_min_(0);
    if (filter_norm > 0) W.mul_(filter_norm / W.norm(2, 0).clamp_min(1e-12));
  }

  TrainingDefaults training_defaults(const DataSize& data) const override {
    return {.objective = "sm",
            .model_options = {{"hidden", std::clamp<int64_t>(2 * data.columns, 1, 500)}},
            .input = TrainingDefaults::Input::whitened,
            .weighs_clusters = true};
  }
};

}  // namespace harmonium::models
