#pragma once

#include <torch/nn/modules/linear.h>

#include "harmonium/model.hpp"

// What "mlp" and "rbm" are with the option levels=true.
namespace harmonium::models {

/// Ten soft steps along a scale of levels. Any smooth function of the level is about linear in them.
struct LevelSteps {
  static constexpr int64_t count = 10;  ///< Of the steps.
  /// From [rows, 1] to [rows, count]. They all rise towards the low levels.
  static Tensor at(const Tensor& scale) {
    return (torch::arange(-6, count - 6, scale.options()) - scale).sigmoid();
  }
  /// Whether the options ask for the form of a model that reads a level.
  static bool are_wanted_by(const Options& o) { return o.has("levels") && o.flag("levels"); }
};

/// A deep, smooth energy of whitened data under noise σ: E = ½‖g‖² + w′x + ½‖u‖² + c(σ), with u = v/√(1 +
/// σ²). x is the last layer of a residual network of u, and g is linear in x and u. So wherever the network
/// is about linear, the density is a Gaussian of any shape. The level scales and shifts each layer.
struct MlpOverLevels : Model {
  std::vector<torch::nn::Linear> layers;  ///< Of the network.
  std::vector<Tensor> log_gains;          ///< Of each layer and then of g, [steps, width]
  std::vector<Tensor> shifts;             ///< Of each layer, [steps, width]
  torch::nn::Linear output{nullptr};      ///< From x to g.
  Tensor skip;                            ///< From u to g.
  Tensor w;                               ///< [width of the last layer]
  Tensor offsets;                         ///< Of c, [steps]

  /// Reads "hidden", the width of each layer.
  explicit MlpOverLevels(const Options& o) {
    const auto columns = o.columns();
    visible("v", real(columns));
    noise_levels();
    const auto for_steps = [&](const std::string& name, int64_t size) {
      return register_parameter(name + std::to_string(layers.size()),
                                torch::zeros({LevelSteps::count, size}));
    };
    auto inputs = columns;
    for (const auto outputs : o.sizes("hidden", {64, 64, 64})) {
      log_gains.push_back(for_steps("log_gains", outputs));
      shifts.push_back(for_steps("shifts", outputs));
      const torch::nn::Linear layer(std::exchange(inputs, outputs), outputs);
      layers.push_back(register_module("layer" + std::to_string(layers.size()), layer));
    }
    log_gains.push_back(for_steps("log_gains", inputs));
    output = register_module("output", torch::nn::Linear(inputs, inputs));
    skip = register_parameter("skip", 0.2 * torch::randn({columns, inputs}) / std::sqrt(columns));
    w = register_parameter("w", torch::zeros({inputs}));
    offsets = register_parameter("offsets", torch::zeros({LevelSteps::count}));
  }

  Tensor energy(const Tensor& v, const Hidden& /*h*/) override {
    const auto sigma = level_of(v), variance = 1 + sigma.square(), steps = LevelSteps::at(sigma.log());
    const auto u = v * variance.rsqrt();
    auto x = u;
    for (size_t i = 0; i < layers.size(); ++i) {
      const auto y = torch::silu(layers[i](x) * steps.matmul(log_gains[i]).exp() + steps.matmul(shifts[i]));
      x = i > 0 && y.size(1) == x.size(1) ? x + y : y;
    }
    const auto g = (output(x) + u.matmul(skip)) * steps.matmul(log_gains.back()).exp();
    return 0.5 * g.square().sum(1) + x.matmul(w) + 0.5 * (u.square() + variance.log()).sum(1) +
           steps.matmul(offsets);
  }

  TrainingDefaults training_defaults(const DataSize& /*data*/) const override {
    return {.objective = "dual",
            .learning_rate = 3e-3,
            .steps = 20'000,
            .input = TrainingDefaults::Input::whitened};
  }
};

/// A restricted Boltzmann machine for bits that were each drawn anew with probability p. With s = 2v − 1,
/// E = −(1 − p)(s′W(g∘h) + a′s) − b′h + c, where a, b, c and the gains g are functions of p. Beside the
/// hidden bits, h has one one-hot unit. Independent bits could not keep modes apart while noise merges them.
struct RbmOverLevels : Model {
  Tensor W;               ///< [columns, hidden bits + states]
  Tensor log_gains;       ///< Of g, [steps, hidden bits + states]
  Tensor visible_bias;    ///< Of a at the highest levels, [columns]
  Tensor visible_shifts;  ///< Of a, [steps, columns]
  Tensor hidden_shifts;   ///< Of b, [steps, hidden bits + states]
  Tensor offsets;         ///< Of c, [steps]

  /// Reads "hidden", the number of hidden bits, and "states".
  explicit RbmOverLevels(const Options& o) {
    const auto d = o.columns(), bits = o.size("hidden", 32), states = o.size("states", 32);
    const auto k = bits + states, steps = LevelSteps::count;
    visible("v", binary(d));
    hidden("h", binary(bits));
    hidden("mode", one_hot(1, states));
    noise_levels();
    W = register_parameter("W", 0.01 * torch::randn({d, k}));
    log_gains = register_parameter("log_gains", torch::zeros({steps, k}));
    visible_bias = register_parameter("visible_bias", torch::zeros({d}));
    visible_shifts = register_parameter("visible_shifts", torch::zeros({steps, d}));
    hidden_shifts = register_parameter("hidden_shifts", torch::zeros({steps, k}));
    offsets = register_parameter("offsets", torch::zeros({steps}));
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    const auto p = level_of(v), steps = LevelSteps::at(p.log() - (-p).log1p()), s = 2 * v - 1;
    // b and c grow with the number of columns, and an optimiser's steps do not.
    const auto long_steps = std::sqrt(W.size(0)) * steps;
    const auto field =
        s.matmul(W) * ((1 - p) * steps.matmul(log_gains).exp()) + long_steps.matmul(hidden_shifts);
    return -(field * torch::cat({h["h"], h["mode"].flatten(1)}, 1)).sum(1) -
           (s * ((1 - p) * (visible_bias + steps.matmul(visible_shifts)))).sum(1) +
           long_steps.matmul(offsets);
  }

  /// Each state of the one-hot unit starts at a row.
  void initialise(const Batch& data) override {
    const auto bits = hidden_layer().front().units.width();
    const auto chosen = torch::linspace(0, data.values.size(0) - 1, W.size(1) - bits, W.options());
    W.slice(1, bits).copy_(0.5 * (2 * data.values.index_select(0, chosen.to(torch::kLong)).t() - 1));
  }

  TrainingDefaults training_defaults(const DataSize& data) const override {
    return {.objective = "score-entropy",
            .learning_rate = 0.005,
            .model_options = {{"hidden", std::clamp<int64_t>(data.columns / 2, 8, 500)}}};
  }
};

}  // namespace harmonium::models
