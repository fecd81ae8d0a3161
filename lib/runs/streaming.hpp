#pragma once

#include "runs/flags.hpp"

namespace harmonium::detail {

/// The run with "yes" for `data.stream`, where that is open and the rows are large. A run that goes on reads
/// them as it did before.
RunSpec with_streaming_chosen(RunSpec run, const std::optional<Settings>& resumed);

}  // namespace harmonium::detail
