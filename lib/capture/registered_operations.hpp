#pragma once

#include "harmonium/operation.hpp"

namespace harmonium::detail {

/// The rule of the operator that a record has under this name; null unless a user has registered it.
const OperationRule* registered_rule(const std::string& name);

}  // namespace harmonium::detail
