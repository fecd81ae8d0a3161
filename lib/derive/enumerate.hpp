#pragma once

#include "harmonium/model.hpp"

namespace harmonium::detail {

/// log₂ of the number of a layer's states; infinite if any unit is continuous.
double state_bits(const Layer& layer);
int64_t state_count(const Layer& layer);

/// log₂ of the number of states that exact log Z has to sum over.
double enumeration_bits(Model& model);
bool enumerable(Model& model);

/// The states numbered `begin` to `end` of a discrete layer, flat. The first unit changes fastest.
Tensor enumerate_states(const Layer& layer, int64_t begin, int64_t end, const torch::TensorOptions& options);

}  // namespace harmonium::detail
