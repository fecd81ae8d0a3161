#pragma once

#include "files/bytes.hpp"
#include "rows/row_stream.hpp"

// The rows of a .npy file, or of a folder of them, read a part at a time.
namespace harmonium::detail {

/// The file, or those in the folder and its subfolders, in the order of their paths. Empty for any other
/// source, such as a gzipped file or a folder that holds pictures.
std::vector<Path> npy_files(const Path& source);

/// All their rows, in memory.
Dataset load_npy_rows(const std::vector<Path>& files);
/// A sample of them, with the stream of them all. It reads the files once, for their checksum.
Dataset stream_npy_rows(const std::vector<Path>& files, uint64_t seed);

}  // namespace harmonium::detail
