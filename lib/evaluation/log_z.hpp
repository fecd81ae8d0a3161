#pragma once

#include "harmonium/evaluation.hpp"
#include "rows/visible_data.hpp"

namespace harmonium::detail {

/// Sets all that `result` says of log Z, by ever longer annealings until two agree. The broad base is fitted
/// to `data`, and the search for modes starts there too. Use it without gradients.
void anneal_log_z(Model& model, const VisibleData& data, const LikelihoodOptions& options,
                  Likelihood& result);

/// log Z at the highest level of noise, by importance sampling from independent units with the moments that
/// the noisy data have there.
Estimate log_z_at_highest_level(Model& model, const VisibleData& data, uint64_t seed);

}  // namespace harmonium::detail
