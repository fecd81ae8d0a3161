#pragma once

#include "harmonium/model.hpp"

namespace harmonium::models {

/// Pairwise angles (Klein et al. 2020): E = −½ z′Jz − field′z, with z = (cos v, sin v) for each angle. Only
/// J's symmetric part counts, without the blocks that would couple an angle with itself.
struct TorusGraph : Model {
  Tensor J;      ///< [angles, 2, angles, 2]
  Tensor field;  ///< [angles, 2]

  /// Has no options but the number of columns.
  explicit TorusGraph(const Options& o) {
    const auto d = o.columns();
    visible("v", angle(d));
    J = register_parameter("J", torch::zeros({d, 2, d, 2}));
    field = register_parameter("field", torch::zeros({d, 2}));
  }

  Tensor energy(const Tensor& v, const Hidden& /*h*/) override {
    const auto z = torch::stack({v.cos(), v.sin()}, 2), flat = z.flatten(1);
    const auto own =
        (z.unsqueeze(3) * J.diagonal(0, 0, 2).permute({2, 0, 1}) * z.unsqueeze(2)).sum({1, 2, 3});
    return -0.5 * ((flat.matmul(J.view({field.numel(), -1})) * flat).sum(1) - own) -
           flat.matmul(field.flatten());
  }

  /// With few rows, a penalty keeps the pairs that stand out from chance. Between independent angles, the
  /// squared gradient of a pair's block is the number of rows times a χ² with 4 degrees of freedom.
  TrainingDefaults training_defaults(const DataSize& data) const override {
    TrainingDefaults defaults{.objective = "sm"};
    const auto rows = static_cast<double>(data.rows), angles = static_cast<double>(data.columns);
    if (data.rows < 100 * data.columns && data.columns > 2)
      defaults.group = {"J=" + std::to_string(std::lround(
                                   std::sqrt(rows * (4 + 2 * std::log(angles * (angles - 1) / 2)))))};
    return defaults;
  }
};

}  // namespace harmonium::models
