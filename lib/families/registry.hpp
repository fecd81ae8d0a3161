#pragma once

#include "harmonium/family.hpp"

namespace harmonium::detail {

/// The families on one support, in the order of their names.
std::vector<std::shared_ptr<const Family>> families_on(const std::string& support);

/// Refuses a parameter, factor × `values`, that is zero or negative anywhere. NaN passes, to be reported as
/// divergence.
void require_positive(const Tensor& values, const char* name, double factor = 1);

}  // namespace harmonium::detail
