#pragma once

#include "harmonium/evaluation.hpp"
#include "rows/visible_data.hpp"

namespace harmonium::detail {

/// Sets all that `result` says of log Z, by ever longer annealings until two agree. The broad base is fitted
/// to `data`, and the search for modes starts there too. Use it without gradients.
void anneal_log_z(Model& model, const VisibleData& data, const LikelihoodOptions& options,
                  Likelihood& result);

}  // namespace harmonium::detail
