#pragma once

#include "harmonium/evaluation.hpp"
#include "rows/visible_data.hpp"

namespace harmonium::detail {

/// `function` of the visible units of all rows, a batch at a time and without gradients.
Tensor over_rows(Model& model, const Dataset& data, const std::function<Tensor(const Tensor&)>& function);

/// F, or its variational upper bound where the hidden units are sampled.
Tensor free_energy_or_bound(Model& model, const Tensor& v);

/// The mean of one value for each row, by weight if `weights` is defined.
Estimate mean_of(const Tensor& per_row, const Tensor& weights = {});

/// `novelty_scores`, computed in float64 where the model allows it.
Tensor precise_free_energies(Model& model, const Dataset& data);
inline Estimate mean_free_energy(Model& model, const Dataset& data) {
  return mean_of(precise_free_energies(model, data), data.weights);
}

/// `decode` and `reconstruct`, also for a mixture of numbers and categories, where they weigh the means of
/// its components. They are not differentiable then.
struct Decoding {
  explicit Decoding(Model& of);

  Tensor decoded(const Tensor& h) const;
  Tensor reconstructed(const Tensor& v) const;

  Model& model;
  Tensor means;
};

}  // namespace harmonium::detail
