#pragma once

#include "harmonium/distribution.hpp"
#include "runs/run_inputs.hpp"

// What a trained model has to beat: independent units, or a Gaussian.
namespace harmonium::detail {

/// Fitted to the run's training rows.
std::unique_ptr<Distribution> fit_trivial(const RunInputs& inputs);

/// Gives a built-in model the parameters at which it is the trivial one, and says whether it has any. A
/// Gaussian's covariance goes into the run's whitening. If not, the parameters are left in no useful state.
bool become_trivial(RunInputs& inputs);

}  // namespace harmonium::detail
