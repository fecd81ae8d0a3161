#pragma once

#include "harmonium/objective.hpp"

namespace harmonium::detail {

/// Refuses a model that the objective does not suit.
void require_suitable(const Objective& objective, Model& model);

}  // namespace harmonium::detail
