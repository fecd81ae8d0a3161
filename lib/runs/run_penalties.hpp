#pragma once

#include "runs/run_inputs.hpp"

namespace harmonium::detail {

/// Whether a penalty is given. It then does the work of early stopping, and the run holds out no rows for
/// that.
bool has_penalties(const RunSpec& run);

/// Turns the run's flags into `training.penalties`, and chooses a strength that is "auto" unless `resumed`
/// has it. Where the length of the run is open and the model is small, L-BFGS takes the place of epochs, to
/// find the exact minimum.
void settle_penalties(RunInputs& inputs, const std::optional<Settings>& resumed, const Observer& observer);

/// As "l1" = "J=12.5,W=3".
Settings settings_of(const std::vector<Penalty>& penalties);

}  // namespace harmonium::detail
