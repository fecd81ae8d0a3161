#pragma once

#include "harmonium/model.hpp"

// The autoencoder that matches a latent energy.
namespace harmonium {

/// ĥ = E[h|v], [rows, hidden width]. Where the hidden units are not summed out exactly, this is their mean
/// field.
Tensor encode(Model& model, const Tensor& v);

/// v̂ = E[v|h]. Where the visible units are coupled but the energy is quadratic in them, this solves a linear
/// system, and has first derivatives only. Other coupled energies are refused.
Tensor decode(Model& model, const Tensor& h);

/// v̂ = E[v | h = E[h|v]].
inline Tensor reconstruct(Model& model, const Tensor& v) { return decode(model, encode(model, v)); }

/// How far `decode(model, h)` is from v, [rows]: ½‖v − v̂‖² over continuous units, and −log p(v|h) over the
/// others.
Tensor reconstruction_loss(Model& model, const Tensor& v, const Tensor& h);

/// The squared Frobenius norm of ∂ĥ/∂v, [rows]. Only first derivatives of the result are available.
Tensor contraction(Model& model, const Tensor& v);

}  // namespace harmonium
