#pragma once

#include "harmonium/runs.hpp"

namespace harmonium::detail {

/// What a model says about itself before the data are read. Empty if only the real size will do.
struct ModelOutline {
  /// It makes a small instance, which takes numbers from the default generator only if it `may_draw`.
  explicit ModelOutline(const ModelSpec& model, bool may_draw = false);

  Layer visible;
  TrainingDefaults defaults;
};

/// The run with what its model chooses for it: the objective, its settings, and whether text is read.
RunSpec with_model_defaults(RunSpec run);

/// The options that the data decide, such as "shape", where they are not given.
Options options_for(Options options, const TrainingDefaults& defaults, const Preprocessing& steps,
                    const Dataset& ready);

}  // namespace harmonium::detail
