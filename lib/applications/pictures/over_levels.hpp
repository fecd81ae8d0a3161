#pragma once

#include "applications/pictures/picture_prior.hpp"
#include "harmonium/restoration.hpp"

namespace harmonium::detail {

/// Restores one picture, whose gaps are roughly filled, by a prior that knows every level of noise.
Tensor restored_over_levels(PicturePrior& prior, const Tensor& x, const Tensor& missing,
                            const RestoreOptions& options, Generator& generator,
                            const std::function<void(double)>& on_progress);

}  // namespace harmonium::detail
