#pragma once

#include "analysis/elimination.hpp"
#include "derive/posterior/natural.hpp"

namespace harmonium::detail {

/// An energy of coupled units, by the states of an `Elimination`. With each group g in its state k,
///   E = base + Σ_g (table[k, g] − Σ natural[k]·T(x) − field[k, g]·y + ½y′·precision[k, g]·y),
/// where x are the group's independent units and y its Gaussian ones. All of it is linear in E.
struct JointTerms {
  Tensor base;      ///< [rows]
  Tensor table;     ///< [rows, states, groups]
  Natural natural;  ///< Of the independent blocks: [rows, states, width], or [1, 1, width] after the first.
  Tensor field{};   ///< [rows, states, Gaussian groups, size]
  Tensor precision{};  ///< [rows or 1, states or 1, Gaussian groups, size, size]
  Tensor pairs{};      ///< For a `HiddenTree` alone, whose terms are those of `tree_terms.hpp`.

  /// The tensors that are defined.
  std::vector<Tensor*> parts();
  /// Those of βE. `beta` is [rows, 1].
  JointTerms tempered(const Tensor& beta) const;
};

/// E for any number of rows of v, each with its own hidden blocks.
using JointEnergy = std::function<Tensor(const Tensor& v, const std::vector<Tensor>& h)>;

/// From the energy as a black box. Unless `at_once`, it sees one state at a time, on the rows as they are.
JointTerms joint_terms(const JointEnergy& energy, const Elimination& order, const std::vector<Fit>& fits,
                       const Tensor& v, bool at_once);

/// The formula above, [rows].
Tensor energy_from(const JointTerms& terms, const Elimination& order, const std::vector<Fit>& fits,
                   const std::vector<Tensor>& h);

[[noreturn]] void refuse_own_normaliser(const Block& block);

/// [states, groups]: whether a group has this state.
Tensor possible_states(const Elimination& order, torch::Device device);
/// The Gaussian blocks among `blocks`, side by side.
Tensor gaussian_columns(const Elimination& order, const std::vector<Tensor>& blocks);
/// Such columns as [..., Gaussian groups, size], with zeros in the gaps.
Tensor by_gaussian_group(const Elimination& order, const Tensor& columns);

}  // namespace harmonium::detail
