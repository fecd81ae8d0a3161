#pragma once

#include "harmonium/family.hpp"

namespace harmonium::detail {

/// The Poisson or binomial family on a support of counts; null for any other support.
std::shared_ptr<const Family> count_family(const std::string& support);

}  // namespace harmonium::detail
