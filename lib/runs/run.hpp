#pragma once

#include "runs/run_inputs.hpp"

namespace harmonium::detail {

/// Trains into the spec's folder. If the run finishes, the model is left with its result.
RunSummary train_into_folder(const RunSpec& spec, const std::function<RunInputs()>& inputs,
                             const Observer& observer);

/// Trains each of the spec's layers as a run of its own, and then the unrolled stack.
RunSummary train_stack(const RunSpec& spec, const Observer& observer);

}  // namespace harmonium::detail
