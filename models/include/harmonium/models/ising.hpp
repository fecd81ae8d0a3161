#pragma once

#include "harmonium/model.hpp"

namespace harmonium::models {

/// Pairwise spins: E = −½ s′Js − field′s. Only J's symmetric part counts, without its diagonal.
struct Ising : Model {
  Tensor J;      ///< [spins, spins]
  Tensor field;  ///< [spins]

  /// Has no options but the number of columns.
  explicit Ising(const Options& o) {
    const auto d = o.columns();
    visible("s", spin(d));
    J = register_parameter("J", torch::zeros({d, d}));
    field = register_parameter("field", torch::zeros({d}));
  }

  Tensor energy(const Tensor& s, const Hidden& /*h*/) override {
    // Since s² = 1, the diagonal adds its trace to s′Js.
    return -0.5 * ((s.matmul(J) * s).sum(1) - J.diagonal().sum()) - s.matmul(field);
  }

  void initialise(const Batch& data) override {
    field.copy_(data.mean(data.values).clamp(-0.998, 0.998).atanh());
  }

  TrainingDefaults training_defaults(const DataSize& /*data*/) const override {
    return {.objective = "pl", .input = TrainingDefaults::Input::spins};
  }
};

}  // namespace harmonium::models
