#pragma once

#include "harmonium/model.hpp"

namespace harmonium::models {

/// Directions, as vectors of length 1: E = −v′Av − field′v. With A = 0 it is von Mises and Fisher's
/// distribution, and with no field Bingham's. Adding a multiple of the identity to A changes nothing.
struct FisherBingham : Model {
  Tensor A;      ///< [coordinates, coordinates]
  Tensor field;  ///< [coordinates]

  /// Has no options but the number of columns.
  explicit FisherBingham(const Options& o) {
    const auto d = o.columns();
    visible("v", sphere(1, d));
    A = register_parameter("A", torch::zeros({d, d}));
    field = register_parameter("field", torch::zeros({d}));
  }

  Tensor energy(const Tensor& v, const Hidden& /*h*/) override { return -((v.matmul(A) + field) * v).sum(1); }

  TrainingDefaults training_defaults(const DataSize& /*data*/) const override { return {.objective = "sm"}; }
};

}  // namespace harmonium::models
