#pragma once

#include <memory>

#include "harmonium/model.hpp"
#include "ir/formula/formula.hpp"

namespace harmonium::detail {

/// What is derived from one energy, as formulas.
struct ClosedForms {
  struct Quantity {
    Formulas values;
    std::string reason;  ///< Why there are none.
    bool applies = true;
  };

  /// Parameters take their names from `owner`, which is the model or holds it. `guarded` is the algebra's.
  ClosedForms(Model& model, const Model& owner, bool guarded);

  std::unique_ptr<Algebra> algebra;
  Quantity free_energy;
  Quantity encoder;  ///< A value for each hidden block.
  Quantity decoder;  ///< For each visible block, or for all at once.
  Quantity terms;    ///< The error, the variance and the curvature.
  /// Whether E[∇E] is Λ(v − v̂), with the precision Λ and the mean v̂ of p(v|ĥ).
  bool error_is_scaled_reconstruction = false;
};

}  // namespace harmonium::detail
