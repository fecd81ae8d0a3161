#pragma once

#include "harmonium/model.hpp"

namespace harmonium::models {

/// Taylor, Hinton and Roweis's RBM whose biases follow a context u, here in standard units. Real units have
/// E = ½‖x‖² − (x′W + u′B + b′)h with x = (v − a − A′u)/σ, and binary ones E = −v′(a + A′u) − (v′W + u′B +
/// b′)h.
struct ConditionalRbm : Model {
  Tensor W;             ///< [modelled, hidden]
  Tensor A;             ///< [context, modelled]
  Tensor B;             ///< [context, hidden]
  Tensor visible_bias;  ///< a, [modelled]
  Tensor hidden_bias;   ///< b, [hidden]
  Tensor log_sigma;     ///< log σ, [modelled]; undefined for bits.
  Tensor centre;        ///< Of the standard units, [columns].
  Tensor scale;         ///< Of the standard units, [columns].
  bool bits;            ///< Whether the modelled units are binary.

  /// Reads "context", "hidden" and "binary".
  explicit ConditionalRbm(const Options& o) : bits(o.flag("binary", false)) {
    const auto given = o.size("context"), d = o.columns() - given, k = o.size("hidden", 64);
    if (d < 1) throw Error("the option 'context' leaves no column to model; lower it");
    visible("v", bits ? binary(d) : real(d));
    context("u", real(given));
    hidden("h", binary(k));
    W = register_parameter("W", 0.05 * torch::randn({d, k}));
    A = register_parameter("A", torch::zeros({given, d}));
    B = register_parameter("B", torch::randn({given, k}) / std::sqrt(given));
    visible_bias = register_parameter("visible_bias", torch::zeros({d}));
    hidden_bias = register_parameter("hidden_bias", torch::zeros({k}));
    if (!bits) log_sigma = register_parameter("log_sigma", torch::zeros({d}));
    centre = register_buffer("centre", torch::zeros({d + given}));
    scale = register_buffer("scale", torch::ones({d + given}));
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    const auto standard = (v - centre) / scale, u = columns_of(standard, "u"),
               bias = visible_bias + u.matmul(A);
    const auto x = bits ? columns_of(v, "v") : (columns_of(standard, "v") - bias) / log_sigma.exp();
    return (x * (bits ? -bias : 0.5 * x)).sum(1) -
           ((x.matmul(W) + u.matmul(B) + hidden_bias) * (h["h"] - 0.5)).sum(1);
  }

  /// Real units start as the linear regression on the context.
  void initialise(const Batch& data) override {
    centre.copy_(data.mean(data.values));
    const auto deviation = data.mean((data.values - centre).square()).sqrt();
    scale.copy_(torch::where(deviation > 0, deviation, 1));
    if (bits) {
      visible_bias.copy_(centre.slice(0, 0, W.size(0)).logit(1e-3));
      return;
    }
    const auto standard = (data.values - centre) / scale, u = columns_of(standard, "u"),
               v = columns_of(standard, "v");
    A.copy_(torch::linalg_solve(u.t().mm(u) + torch::eye(u.size(1), u.options()), u.t().mm(v)));
    log_sigma.copy_(0.5 * (data.mean((v - u.mm(A)).square()) + 1e-6).log());
  }
  void constrain() override {
    if (!bits) log_sigma.clamp_min_(std::log(1e-3));
  }
  TrainingDefaults training_defaults(const DataSize& /*data*/) const override {
    return {.objective = "cd", .objective_options = {{"k", 3}}};
  }
};

}  // namespace harmonium::models
