#include "files/png.hpp"

#include <c10/util/ScopeExit.h>
#include <png.h>

#include "util/memory.hpp"

namespace harmonium::detail {

Tensor parse_png(std::string_view bytes) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  const auto freeing = c10::make_scope_exit([&] { png_image_free(&image); });
  const auto require = [&](bool holds) {
    if (!holds)
      fail("the PNG picture is cut off or damaged ({}); copy it again",
           static_cast<const char*>(image.message));
  };
  require(png_image_begin_read_from_memory(&image, bytes.data(), bytes.size()) != 0);
  const double pixels = static_cast<double>(image.width) * image.height;
  constexpr double most_pixels_per_byte = 8 * 1100;  // one bit each, at deflate's best
  require(pixels <= most_pixels_per_byte * static_cast<double>(bytes.size()));
  require_memory(8 * pixels, "the picture", "use a smaller one");

  const bool colour = (image.format & PNG_FORMAT_FLAG_COLOR) != 0;
  image.format = colour ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY;
  image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;  // Scale 16 bits down to 8, with no change of gamma.
  const auto interleaved = torch::zeros({image.height, image.width, colour ? 3 : 1}, torch::kByte);
  require(png_image_finish_read(&image, nullptr, interleaved.data_ptr(), 0, nullptr) != 0);
  const auto picture = interleaved.permute({2, 0, 1}).contiguous();
  const bool grey = !colour || (picture[0].equal(picture[1]) && picture[0].equal(picture[2]));
  return grey ? picture.narrow(0, 0, 1) : picture;
}

std::string format_png(const Tensor& picture) {
  const auto interleaved = picture.permute({1, 2, 0}).to(torch::kCPU, torch::kByte).contiguous();
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.format = picture.size(0) == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY;
  image.height = picture.size(1);
  image.width = picture.size(2);
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, interleaved.data_ptr(), 0, nullptr) == 0) {
    fail("cannot make the PNG picture: {}", static_cast<const char*>(image.message));
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace harmonium::detail
