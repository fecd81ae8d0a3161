#pragma once

#include "runs/run_inputs.hpp"

namespace harmonium::detail {

/// Trains into the spec's folder. If the run finishes, the model is left with its result.
/// `inputs` gets the settings of the run that is being resumed, if there is one.
using MakeInputs = std::function<RunInputs(const std::optional<Settings>& resumed)>;
RunSummary train_into_folder(const RunSpec& spec, const MakeInputs& inputs, const Observer& observer);

/// As `harmonium::train_run`, but a new run chooses no more for itself than `auto_defaults` allows.
RunSummary train_with_auto_defaults(const RunSpec& given, const AutoDefaults& auto_defaults,
                                    const Observer& observer);

/// Trains each of the spec's layers as a run of its own, and then the unrolled stack.
RunSummary train_stack(const RunSpec& spec, const Observer& observer);

}  // namespace harmonium::detail
