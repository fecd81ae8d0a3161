#pragma once

#include "harmonium/data.hpp"

namespace harmonium::detail {

/// −log Σ exp(−F) over the holes of each row, [rows], in float64. It is exact for a model with a mixture
/// form, and where a row's holes have few states. Otherwise it is annealed, and errs upwards.
Tensor free_energies_over_holes(Model& model, const Dataset& data);

/// F of whole rows, by annealing their sampled hidden units. Its mean is a bound from above.
Tensor annealed_free_energies(Model& model, const Tensor& v, Generator& generator);

}  // namespace harmonium::detail
