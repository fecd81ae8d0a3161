#pragma once

#include "harmonium/data.hpp"

namespace harmonium::detail {

/// A picture of [channels, height, width], in grey or in colour.
Tensor with_channels(const Tensor& picture, int64_t channels);

/// The greatest value that is not missing.
double brightest(const Dataset& data);

/// {channels, height, width} of rows of this shape, if they are pictures.
std::optional<std::vector<int64_t>> picture_shape(const std::vector<int64_t>& shape);

/// The channels that patches of these data get: 3 if every picture has colour, and otherwise 1.
int64_t patch_channels(const Dataset& data);

/// Square patches at random places in random pictures.
Dataset cut_patches(const Dataset& data, int64_t side, int64_t channels, int64_t count, Generator& generator);
/// Gives each square patch one of its eight turns and mirror images.
void turn_at_random(Dataset& patches, Generator& generator);

/// Row `row` of data that are pictures, as [channels, height, width].
Tensor picture_of(const Dataset& data, int64_t row, int64_t channels);

}  // namespace harmonium::detail
