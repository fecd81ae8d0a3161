#pragma once

#include "harmonium/splits.hpp"

namespace harmonium::detail {

/// The steps that give a model the `input` that it opts in to. `options` are a named set's own, or empty.
Preprocessing fit_suited(const Dataset& raw, PreprocessingOptions options, const TrainingDefaults& defaults,
                         uint64_t seed, int reader);

}  // namespace harmonium::detail
