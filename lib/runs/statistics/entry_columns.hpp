#pragma once

#include "harmonium/model.hpp"

namespace harmonium::detail {

/// The columns of a file that each of these entries acts on, which are those that ∂E/∂θ depends on. `places`
/// are flat indices by parameter. An entry that acts on more than two has none listed, and neither has any
/// entry of a model that is too large to probe.
std::map<std::string, std::vector<std::vector<int64_t>>> columns_of_entries(Model& model,
                                                                            const NamedTensors& places);

}  // namespace harmonium::detail
