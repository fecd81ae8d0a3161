#pragma once

#include "harmonium/model.hpp"

namespace harmonium::detail {

/// Whether the model is an `Autoencoder`, which has no energy of its own.
bool is_stack(const Model& model);
/// The model itself, or else the layers and decoders of its stack.
std::vector<Model*> energies_in(Model& model);

}  // namespace harmonium::detail
