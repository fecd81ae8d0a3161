#pragma once

#include <functional>

#include "harmonium/model.hpp"

// Mistakes that leave every derived quantity well defined, but would spoil a training run.
namespace harmonium::detail {

/// Refuses a tensor that training would not update or save although it matters. Warns of unused parameters
/// and unregistered constants.
void require_registered_tensors(Model& model, const Batch& batch);

/// For a loop of one's own, where an energy may well read tensors that it does not own: refuses only one that
/// stands in for a parameter. A tensor that came from the parameters and from something else may be computed
/// anew for each step, as an encoder's output is. If there is one, the result is to be called before later
/// losses until it returns true, and refuses the tensor if it outlasts an update.
std::function<bool(Model&)> refuse_stale_copies(Model& model);

/// Why the density has no finite integral, with the remedy; empty unless the record proves it.
std::string improper_density(Model& model);

}  // namespace harmonium::detail
