#pragma once

#include "derive/plan.hpp"
#include "harmonium/model.hpp"

// What an energy must be like on a domain, and which metric it needs there.
namespace harmonium::detail {

/// Refuses an energy that is not periodic in each of its angles. `plan` may be null.
void require_periodic(Model& model, const Plan* plan, torch::ScalarType probe_type);

/// The offsets of the visible blocks at whose edge the energy or its first two derivatives are not finite, as
/// with a logarithm of the distance to it.
std::set<int64_t> singular_edges(Model& model, torch::ScalarType probe_type);

}  // namespace harmonium::detail
