#pragma once

#include "harmonium/model_file.hpp"
#include "harmonium/observer.hpp"

// What a model says of pairs of sites, and of changes to a sequence.
namespace harmonium {

/// J of −F = ½ v′Jv + …, symmetric and zero inside a unit: [units, states, units, states] on the CPU. It is
/// read from an energy that is quadratic and has no hidden units. Otherwise it is the effective coupling:
/// minus the change of F when two units move, beyond the sum of their single changes, averaged over the rows
/// of `backgrounds` and, for one-hot units, centred in each block.
Tensor couplings(Model& model, const Tensor& backgrounds, const Observer& observer = {});

/// One number for each pair, [units, units]. For one-hot units, each block's Frobenius norm less the average
/// product correction. For other units, the coupling itself.
Tensor pair_scores(const Tensor& couplings);

/// F(wild type) − F(mutant) in float64, so that a higher score is a fitter mutant. A mutant is as in "V29A"
/// or "V29A:K30R", numbered as `sites` are. One that changes a residue which is not a site, or to a letter
/// outside the alphabet, gets NaN. A wrong wild-type letter is refused.
Tensor mutant_scores(Model& model, const Sites& sites, const std::vector<std::string>& mutants);
/// Every change of one site to another letter, in the notation of `mutant_scores`.
std::vector<std::string> single_mutants(const Sites& sites);

}  // namespace harmonium
