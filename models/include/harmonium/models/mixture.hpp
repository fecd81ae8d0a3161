#pragma once

#include "harmonium/model.hpp"

namespace harmonium::models {

/// A mixture of Gaussians with diagonal covariances: E = Σₖ hₖ [½‖(v − μₖ)/σₖ‖² + Σ log σₖ − bₖ] for a
/// one-hot h. The components' weights are softmax(b).
struct Mixture : Model {
  Tensor means;        ///< μ, [columns, components]
  Tensor log_sigma;    ///< log σ, [columns, components]
  Tensor hidden_bias;  ///< b, [components]
  double min_sigma;    ///< A component could otherwise shrink onto one row.

  /// Reads "hidden", the number of components, and "min_sigma".
  explicit Mixture(const Options& o) : min_sigma(o.number("min_sigma", 0.01)) {
    const auto d = o.columns(), k = o.size("hidden", 10);
    visible("v", real(d));
    hidden("h", one_hot(1, k));
    means = register_parameter("means", torch::randn({d, k}));
    log_sigma = register_parameter("log_sigma", torch::zeros({d, k}));
    hidden_bias = register_parameter("hidden_bias", torch::zeros({k}));
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    const auto precision = (-2 * log_sigma).exp();
    const auto offsets = (0.5 * precision * means.square() + log_sigma).sum(0) - hidden_bias;
    return (h["h"].flatten(1) * (0.5 * v.square().matmul(precision) - v.matmul(precision * means) + offsets))
        .sum(1);
  }

  // A few rounds of k-means, from rows that are far apart.
  void initialise(const Batch& data) override {
    const auto& x = data.values;
    auto centres = x.narrow(0, 0, 1);
    while (centres.size(0) < means.size(1))
      centres = torch::cat({centres, x.index_select(0, torch::cdist(x, centres).amin(1).argmax().view(1))});
    Tensor members;
    for (int round = 0; round < 20; ++round) {
      members = torch::one_hot(torch::cdist(x, centres).argmin(1), means.size(1)).to(x.dtype());
      centres = (members.t().mm(x) + 1e-3 * centres) / (members.sum(0).unsqueeze(1) + 1e-3);
    }
    means.copy_(centres.t());
    const auto variance = (x - members.mm(centres)).square().mean(0) + 0.01 * x.var(0, false);
    log_sigma.copy_(0.5 * variance.clamp_min(1e-12).log().unsqueeze(1));
    hidden_bias.copy_((data.mean(members) + 1e-3).log());
  }

  void constrain() override { log_sigma.clamp_min_(std::log(std::max(min_sigma, 1e-12))); }

  TrainingDefaults training_defaults(const DataSize& data) const override {
    return {.objective = "ml",
            .learning_rate = 0.01,
            .model_options = {{"hidden", std::clamp<int64_t>(data.rows / 100, 2, 30)}},
            .input = TrainingDefaults::Input::whitened};
  }
};

}  // namespace harmonium::models
