#pragma once

#include "harmonium/model.hpp"

// Mistakes that leave every derived quantity well defined, but would spoil a training run.
namespace harmonium::detail {

/// Refuses a tensor that training would not update or save although it matters. Warns of unused parameters
/// and unregistered constants.
void require_registered_tensors(Model& model, const Batch& batch);

/// Why the density has no finite integral, with the remedy; empty unless the record proves it.
std::string improper_density(Model& model);

}  // namespace harmonium::detail
