#pragma once

#include "files/bytes.hpp"
#include "harmonium/data.hpp"

namespace harmonium::detail {

/// Every PNG picture in a folder and its subfolders, in the order of their paths. Subfolders give labels.
/// Hidden folders are skipped and links are followed, except by `reader` 1.
Dataset read_pictures(const Path& folder, int reader);
Tensor read_picture(std::string_view bytes, int reader);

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
