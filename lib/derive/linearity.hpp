#pragma once

#include "harmonium/model.hpp"

namespace harmonium::detail {

/// Whether the model has no hidden units, and its recorded energy is linear in these parameters, up to a
/// constant.
bool is_linear_in_parameters(Model& model, const std::vector<Tensor>& parameters);

}  // namespace harmonium::detail
