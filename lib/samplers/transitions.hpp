#pragma once

#include "derive/derivation.hpp"
#include "harmonium/sampling.hpp"

// Each transition moves the rows of `state.v` once, and leaves p_β ∝ exp(−β·U) unchanged, where U is the
// energy for block Gibbs and the free energy for the others. `beta` is [rows, 1], or undefined for 1. With
// `beta`, each returns U at the new state, for parallel tempering to swap by.
namespace harmonium::detail {

Tensor gibbs_step(Derivation& derivation, Chains& state, const Tensor& beta, Generator& generator);

/// One sweep over the discrete visible units, with the hidden units summed out.
Tensor single_site_step(Derivation& derivation, Chains& state, const Tensor& beta, Generator& generator);

/// Hamiltonian Monte Carlo. One leapfrog step makes it MALA.
Tensor hamiltonian_step(Derivation& derivation, Chains& state, const Tensor& beta, Generator& generator,
                        int64_t leapfrog_steps, bool adapt);

}  // namespace harmonium::detail
