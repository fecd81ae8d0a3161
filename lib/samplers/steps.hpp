#pragma once

#include "derive/derivation.hpp"
#include "harmonium/sampling.hpp"

// Each transition moves the rows of `state.v` once, and leaves p_β ∝ exp(−β·F) unchanged. It keeps
// the units of `state.held`, and those of a kind that it does not suit.
namespace harmonium::detail {

struct Tempering {
  Tensor beta{};   ///< [rows or 1, 1]; undefined for 1.
  Tensor field{};  ///< [rows, width], or undefined. A sweep then leaves p_β·exp(field·v) unchanged.

  Tensor scale(const Tensor& x) const { return beta.defined() ? x * beta : x; }
};

/// One sweep over the discrete visible units and the counts, with the hidden units summed out.
void single_site_step(Derivation& derivation, Chains& state, const Tempering& tempering,
                      Generator& generator);

/// Gibbs with gradients (Grathwohl et al.), on discrete units of one kind: √units Metropolis moves of one
/// unit each, which F's slope chooses.
void gradient_step(Derivation& derivation, Chains& state, const Tempering& tempering, Generator& generator);

/// Hamiltonian Monte Carlo; one leapfrog step makes it MALA. The step size adapts to the first
/// `adapting_rows`.
void hamiltonian_step(Derivation& derivation, Chains& state, const Tempering& tempering, Generator& generator,
                      int64_t leapfrog_steps, int64_t adapting_rows);

/// Langevin dynamics with no Metropolis test, which alone here leaves p_β only roughly unchanged.
void langevin_step(Derivation& derivation, Chains& state, const Tempering& tempering, Generator& generator,
                   const SamplerOptions& options);
/// Refuses settings of Langevin dynamics that are out of range, or that another method would ignore.
void require_langevin_options(const Layer& layer, const SamplerOptions& options);

}  // namespace harmonium::detail
