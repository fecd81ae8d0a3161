#pragma once

#include <map>
#include "backend/cuda/source.hpp"

namespace harmonium::detail {

/// The regions that this process has printed source for, by that source.
std::map<std::string, RegionForm> generated_regions();

}  // namespace harmonium::detail
