#pragma once

#include <string>

namespace harmonium::detail {

/// A saved stack is rebuilt under this name. Its options are "tied" and, for each layer, "layerN" with the
/// model's name and "layerN.OPTION". It is not listed among the models, since it has no energy.
constexpr auto stack_name = "harmonium/stack";

/// "layer1" for 0.
std::string layer_key(size_t k);

}  // namespace harmonium::detail
