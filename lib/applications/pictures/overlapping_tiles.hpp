#pragma once

#include <functional>

#include "applications/pictures/picture_prior.hpp"

namespace harmonium::detail {

/// From a batch of tiles, and their part of the mask if there is one, to as many tiles.
using TileWork = std::function<Tensor(const Tensor& tiles, const Tensor& missing)>;

/// Runs `work` on overlapping tiles of one picture, [channels, height, width], and blends the results. With
/// `only_gaps`, a tile that has no missing pixel stays as it is.
Tensor over_tiles(const PicturePrior& prior, Tensor x, Tensor missing, const TileWork& work,
                  const std::function<void(double)>& on_progress, bool only_gaps = false);

}  // namespace harmonium::detail
