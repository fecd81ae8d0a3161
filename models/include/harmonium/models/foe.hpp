#pragma once

#include "harmonium/models/picture.hpp"

namespace harmonium::models {

/// The field of experts: E = Σ αₖ log(1 + ½(Wₖ∗v)²) + ½λ‖v − a‖². The weak last term keeps the density
/// normalisable along the directions that no filter sees.
struct Foe : Model {
  Picture picture;       ///< The layout of a row.
  Tensor W;              ///< [filters, channels, size, size]
  Tensor log_alpha;      ///< log α, [filters]
  Tensor visible_bias;   ///< a, [1]
  Tensor log_precision;  ///< log λ, [1]

  /// Reads "hidden", the number of filters, and "size".
  explicit Foe(const Options& o) : picture(o) {
    const auto k = o.size("hidden", 16);
    visible("v", real(picture.size()));
    W = register_parameter("W", torch::randn(picture.filters(k, o.size("size", 5))));
    picture.responses(W.detach().div_(std::sqrt(W[0].numel())));
    log_alpha = register_parameter("log_alpha", torch::full({k}, -std::log(k)));
    visible_bias = register_parameter("visible_bias", torch::zeros({1}));
    log_precision = register_parameter("log_precision", torch::full({1}, -2.0));
  }

  Tensor energy(const Tensor& v, const Hidden& /*h*/) override {
    const auto experts = (0.5 * torch::conv2d(picture(v), W).square()).log1p();
    return (log_alpha.exp().view({-1, 1, 1}) * experts).sum({1, 2, 3}) +
           0.5 * log_precision.exp() * (v - visible_bias).square().sum(1);
  }

  void initialise(const Batch& data) override {
    visible_bias.fill_(data.values.mean());
    log_precision.fill_(-2 - data.values.var(false).clamp_min(1e-12).log());
    if (W[0].numel() > 1) W.sub_(W.mean({1, 2, 3}, true));
    W.mul_(2 / torch::conv2d(picture(data.values), W).std(false).clamp_min(1e-6));
  }

  TrainingDefaults training_defaults(const DataSize& /*data*/) const override {
    return {.objective = "dsm",
            .objective_options = {{"sigma", 0.05}},
            .learning_rate = 0.01,
            .steps = 3000,
            .input = TrainingDefaults::Input::scaled,
            .patch_side = 12};
  }
};

}  // namespace harmonium::models
