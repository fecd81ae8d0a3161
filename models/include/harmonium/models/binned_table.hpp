#pragma once

#include <numbers>

#include "harmonium/model.hpp"

namespace harmonium::models {

/// What `table` is with `--bins`: an RBM for numbers and categories, each column a one-hot unit:
/// E = −(v − μ)′[W(h − ½) + Uz] − a′v − b′h + ½‖z‖², with binary h and Gaussian z, and μ the data's mean.
/// A number's weights are a cosine series over its bins, so they are smooth unless the data say otherwise.
struct BinnedTable : Model {
  Tensor W;             ///< The series' coefficients, [columns, most states, hidden].
  Tensor U;             ///< The same for z, [columns, most states, factors].
  Tensor visible_bias;  ///< a, [columns · most states]
  Tensor hidden_bias;   ///< b, [hidden]
  Tensor centre;        ///< μ, like a.
  Tensor basis;         ///< From coefficients to weights, [columns, most states, most states].
  Tensor unused;        ///< Marks the states that a column does not have.
  double decay;         ///< The penalty's strength for one row.

  /// Whether the options of `table` ask for this model, also by naming one that only it has.
  static bool is_meant_by(const Options& o) {
    return (o.has("binned") && o.flag("binned")) || o.has("factors") || o.has("smoothness") ||
           o.has("penalty");
  }

  /// Reads "hidden", "factors", "smoothness" and "penalty", and what `reads_tables` passes.
  explicit BinnedTable(const Options& o) {
    const auto d = o.columns(), k = o.size("hidden", 256), factors = o.size("factors", 16);
    const auto states = o.sizes("states", std::vector<int64_t>(d, 3));
    const auto kinds = o.text("kinds", std::string(d, 'n'));
    if (std::ssize(states) != d || std::ssize(kinds) != d)
      throw Error("the options 'states' and 'kinds' need an entry for each column");
    const auto most = std::max<int64_t>(2, std::ranges::max(states));
    const auto smoothness = o.number("smoothness", 1.4);
    decay = o.number("penalty", 2) / static_cast<double>(o.size("rows", 1000));
    visible("v", one_hot(d, most));
    hidden("h", binary(k));
    hidden("z", real(factors));
    W = register_parameter("W", 0.02 * torch::randn({d, most, k}));
    U = register_parameter("U", 0.02 * torch::randn({d, most, factors}));
    visible_bias = register_parameter("visible_bias", torch::zeros({d * most}));
    hidden_bias = register_parameter("hidden_bias", torch::zeros({k}));
    centre = register_buffer("centre", torch::zeros({d * most}));
    basis = register_buffer("basis", torch::zeros({d, most, most}));
    // A column with fewer states than the widest never takes the others.
    unused = register_buffer("unused",
                             50.0 * (torch::arange(most) >= torch::tensor(states).unsqueeze(1)).flatten());
    for (int64_t column = 0; const auto count : states) {
      const auto bins = torch::arange(count).unsqueeze(1) + 0.5, waves = torch::arange(count) + 1.0;
      basis[column]
          .slice(0, 0, count)
          .slice(1, 0, count)
          .copy_(kinds[column] == 'n'
                     ? 2 * (std::numbers::pi * bins * waves / count).cos() / waves.pow(smoothness)
                     : torch::eye(count));
      ++column;
    }
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    const auto x = v - centre;
    return v.matmul(unused - visible_bias) - (x.matmul(basis.bmm(W).flatten(0, 1)) * (h["h"] - 0.5)).sum(1) -
           h["h"].matmul(hidden_bias) +
           (h["z"] * (0.5 * h["z"] - x.matmul(basis.bmm(U).flatten(0, 1)))).sum(1);
  }

  void initialise(const Batch& data) override {
    centre.copy_(data.mean(data.values));
    visible_bias.copy_((centre + 0.5 / static_cast<double>(data.values.size(0))).log());
  }
  Tensor penalty(const Batch& /*batch*/) override {
    return 0.5 * decay * (W.square().sum() + U.square().sum());
  }
  TrainingDefaults training_defaults(const DataSize& /*data*/) const override {
    return {.objective = "cd",
            .objective_options = {{"k", 3}},
            .learning_rate = 0.01,
            .steps = 8000,
            .reads_tables = true};
  }
};

}  // namespace harmonium::models
