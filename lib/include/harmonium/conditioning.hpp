#pragma once

#include "harmonium/sampling.hpp"

// The distribution of some visible units given the others. NaN marks those that are free, and each row may
// have its own.
namespace harmonium {

/// How `condition_on` works.
struct ConditioningOptions {
  int64_t draws = 0;  ///< Samples wanted for each row, beside the mean.
  // The rest is for rows that have no exact answer. Naming a sampler, or temperatures, leaves none exact.
  int64_t steps = 150;       ///< Of each chain, at least. The first third are left out.
  int64_t chains = 0;        ///< For each row, at least; 0 for up to 32, and fewer for many rows.
  SamplerOptions sampler{};  ///< That moves the chains.
  std::function<void(double fraction)> on_progress{};  ///< Told the share of the work that is done.
  /// Start at the modes, and go on until the chains mix, with tempering where they need it. Without this they
  /// are plain chains of exactly `steps` steps, whatever R-hat says of them.
  bool temper = true;
  /// Return rows that have not mixed within the budget, marked as such, in place of an Error.
  bool keep_unmixed = false;
  /// For multiple imputations. If the model is a `MixtureEnsemble`, its members take turns to make the draws,
  /// starting with this one, and each serves all the rows.
  std::optional<uint64_t> first_member{};
};

/// The free units of each row, given its others. Those keep their values.
struct Conditioned {
  Tensor mean;     ///< [rows, width]. For bits and one-hot units, the probabilities.
  Tensor draws;    ///< [draws, rows, width]
  Tensor exact;    ///< [rows], on the CPU: whether the mean is exact and the draws are independent.
  Tensor mixed{};  ///< Like `exact`: whether the answer is exact or its chains have mixed.
  Tensor r_hat{};  ///< [rows], on the CPU, of the unit that mixes worst; 1 for an exact row.
  /// Like `r_hat`: how many independent draws the chains are worth; infinite for an exact row.
  Tensor effective_sample_size{};
};

/// Exact where the free units or the hidden ones have few states, and where the model is Gaussian or has a
/// `mixture_form`. Other rows get chains, as in `draw_samples`.
Conditioned condition_on(Model& model, const Tensor& v, Generator& generator,
                         const ConditioningOptions& options = {});

/// log p(unit | all other units), [rows], of a discrete unit by its column in a file. Differentiable.
Tensor log_conditional(Model& model, const Tensor& v, int64_t column);

}  // namespace harmonium
