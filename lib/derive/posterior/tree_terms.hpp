#pragma once

#include "derive/posterior/joint_terms.hpp"
#include "derive/posterior/sum_product.hpp"

// Hidden units along chains or trees. Their `JointTerms` are E = base + Σ table[place, s] + Σ pairs[edge, s,
// t], with the tables laid out as for `potentials_of`.
namespace harmonium::detail {

/// The evaluations of the energy that `tree_terms` takes.
int64_t evaluations_for(const HiddenTree& tree);

/// From the energy as a black box, by moving each unit, and each pair of neighbours, through their states. It
/// sees `at_once` states together, in a batch that has as many rows for each of v's.
JointTerms tree_terms(const JointEnergy& energy, const HiddenTree& tree, const Tensor& v, int64_t at_once);

Tensor energy_from(const JointTerms& terms, const HiddenTree& tree, const std::vector<Tensor>& h);
Tensor free_energy_from(const JointTerms& terms, const HiddenTree& tree);
/// Each block's marginals, and joint samples.
Conditionals conditionals_from(const JointTerms& terms, const std::shared_ptr<const HiddenTree>& tree);

}  // namespace harmonium::detail
