#pragma once

#include "derive/derivation.hpp"

// Hamiltonian Monte Carlo on exp(−β·F). `beta` is [rows or 1, 1], or undefined for 1. Use it without
// gradients.
namespace harmonium::detail {

/// The position after `count` leapfrog steps, which take `count` + 1 forces. Changes `momentum` in place.
Tensor leapfrog(Derivation& derivation, const Tensor& beta, const Tensor& x, const Tensor& momentum,
                const Tensor& step, int64_t count);

struct HmcMove {
  Tensor v;
  Tensor probability;  ///< With which each row's proposal was accepted, [rows, 1].
};
/// One trajectory from each row. It keeps the units of `held`, which may be undefined, and those that are not
/// continuous.
HmcMove hmc_move(Derivation& derivation, const Tensor& v, const Tensor& held, const Tensor& beta,
                 const Tensor& step_size, int64_t leapfrog_steps, Generator& generator);

}  // namespace harmonium::detail
