#pragma once

#include "runs/run_inputs.hpp"

namespace harmonium::detail {

/// Where `open` names no objective and the model's defaults have rivals, trains by each in turn, and returns
/// the inputs for the one whose held-out likelihood is highest. The model is left as it was.
RunInputs with_best_objective(const RunInputs& inputs, const RunSpec& open, const Observer& observer);

}  // namespace harmonium::detail
