#pragma once

#include <harmonium/model.hpp>

// Derived quantities from the energy's values alone, for a handful of units. Autograd serves only for the
// first derivatives by the parameters.
namespace harmonium::test::brute_force {

/// By a sum over all hidden states, or a grid for continuous ones that stay within about 10 of zero.
Tensor free_energy(Model& model, const Tensor& v);

struct Derivatives {
  Tensor gradient;   ///< ∇F, [rows, width]
  Tensor laplacian;  ///< ΔF, [rows]
  Tensor bends;      ///< Its terms, [rows, width]
};
/// By fourth-order differences.
Derivatives derivatives(Model& model, const Tensor& v, double step);
/// direction′(∇²F)direction, likewise.
Tensor bend_along(Model& model, const Tensor& v, const Tensor& direction, double step);

/// The mean of −Σ log p(unit | the other units).
Tensor pseudo_likelihood(Model& model, const Tensor& v);
/// E[v|h] of discrete visible units, for one row of h.
Tensor visible_mean(Model& model, const Tensor& h);

/// A grid of hidden states, [states, width], and the probability of each given each row, [rows, states].
std::pair<Tensor, Tensor> posterior(Model& model, const Tensor& v);

}  // namespace harmonium::test::brute_force
