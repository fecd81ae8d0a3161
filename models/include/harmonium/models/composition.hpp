#pragma once

#include "harmonium/model.hpp"

namespace harmonium::models {

/// Parts that add up to 1, and interact in pairs: E = −½ v′Jv − field′v − Σ powerᵢ log(vᵢ + floor). Without J
/// and the field it is nearly Dirichlet's, but the floor gives a part that is zero a finite energy. Only J's
/// symmetric part counts, without its diagonal.
struct Composition : Model {
  Tensor J;      ///< [parts, parts]
  Tensor field;  ///< [parts]
  Tensor power;  ///< [parts]
  double floor;  ///< About the smallest share that the data can show.

  /// Reads "floor".
  explicit Composition(const Options& o) : floor(o.number("floor", 1e-3)) {
    if (floor < 0) throw Error("option 'floor' is added to each part, and must be 0 or more");
    const auto d = o.columns();
    visible("v", simplex(1, d));
    J = register_parameter("J", torch::zeros({d, d}));
    field = register_parameter("field", torch::zeros({d}));
    power = register_parameter("power", torch::zeros({d}));
  }

  Tensor energy(const Tensor& v, const Hidden& /*h*/) override {
    return -((0.5 * (v.matmul(J) - J.diagonal() * v) + field) * v).sum(1) - (v + floor).log().matmul(power);
  }

  TrainingDefaults training_defaults(const DataSize& /*data*/) const override { return {.objective = "sm"}; }
};

}  // namespace harmonium::models
