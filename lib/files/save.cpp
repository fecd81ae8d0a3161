#include "files/npy.hpp"
#include "files/png.hpp"
#include "harmonium/files.hpp"

namespace harmonium {

using detail::Path;
using detail::write_file;

void save_npy(const Path& file, const Tensor& array) { write_file(file, detail::format_npy(array)); }
void save_npz(const Path& file, const NamedTensors& arrays) { write_file(file, detail::format_npz(arrays)); }
void save_text(const Path& file, std::string_view text) { write_file(file, text); }

void save_png(const Path& file, const Tensor& picture) {
  if (picture.dim() != 3 || (picture.size(0) != 1 && picture.size(0) != 3))
    detail::fail("a picture is [1 or 3 channels, height, width], not {}; reshape it", picture.sizes().vec());
  write_file(file, detail::format_png(picture.round().clamp(0, 255)));
}

}  // namespace harmonium
