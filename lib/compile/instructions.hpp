#pragma once

#include "backend/backend.hpp"

namespace harmonium::detail {

/// Fills in the instructions and the registers of a fused region.
void write_instructions(Step& step);

}  // namespace harmonium::detail
