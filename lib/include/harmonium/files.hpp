#pragma once

#include <filesystem>

#include "harmonium/core.hpp"

// Each leaves either the old file or the complete new one, and makes any missing folders. `load_data` reads
// arrays and pictures back.
namespace harmonium {

/// One array, in NumPy's format.
void save_npy(const std::filesystem::path& file, const Tensor& array);
/// Named arrays, in NumPy's format.
void save_npz(const std::filesystem::path& file, const NamedTensors& arrays);
/// `picture` is [1 or 3 channels, height, width], from 0 to 255.
void save_png(const std::filesystem::path& file, const Tensor& picture);
/// The bytes as they are.
void save_text(const std::filesystem::path& file, std::string_view text);

}  // namespace harmonium
