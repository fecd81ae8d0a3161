#pragma once

#include "harmonium/model.hpp"

namespace harmonium::models {

/// Pairwise one-hot sites: E = −½ v′Jv − field′v. Only J's symmetric part counts, without couplings inside a
/// site.
struct Potts : Model {
  Tensor J;      ///< [sites, states, sites, states]
  Tensor field;  ///< [sites, states]

  /// Reads "states".
  explicit Potts(const Options& o) {
    const auto sites = o.columns(), states = o.size("states");
    visible("v", one_hot(sites, states));
    J = register_parameter("J", torch::zeros({sites, states, sites, states}));
    field = register_parameter("field", torch::zeros({sites, states}));
  }

  Tensor energy(const Tensor& v, const Hidden& /*h*/) override {
    // With one state on in each site, the couplings inside it add just their diagonal to v′Jv.
    const auto couplings = J.view({v.size(1), v.size(1)});
    return -0.5 * (v.matmul(couplings) * v).sum(1) - v.matmul(field.flatten() - 0.5 * couplings.diagonal());
  }

  void initialise(const Batch& data) override {
    field.copy_((data.mean(data.values) + 1e-3).log().view_as(field));
  }

  TrainingDefaults training_defaults(const DataSize& /*data*/) const override {
    return {.objective = "pl", .reads_states = true};
  }
};

}  // namespace harmonium::models
