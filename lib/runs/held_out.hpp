#pragma once

#include "runs/run_inputs.hpp"
#include "training/early_stopping.hpp"

// How a run judges its model on the validation rows.
namespace harmonium::detail {

/// By the error in the target if there is one, and by the likelihood where that is cheap or the objective has
/// no loss to compare. Otherwise by the objective's own loss.
EarlyStopping early_stopping_for(const RunInputs& inputs);

/// The mean log-likelihood of the validation rows in the model's own space, by a short annealing or a sum.
double held_out_likelihood(const RunInputs& inputs);

/// Of the model as it is now. Nothing if it has no likelihood, or was not trained to be a density.
std::optional<HeldOut> compare_with_trivial(const RunInputs& inputs);

/// Whether Langevin chains have too little noise to tend to p(v). Training then teaches the chains to
/// make samples, and the model's likelihood says nothing of how well.
bool only_makes_samples(const SamplerOptions& sampler);

}  // namespace harmonium::detail
