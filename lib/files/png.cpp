#include "files/png.hpp"

#include <c10/util/ScopeExit.h>
#include <png.h>

#include "util/memory.hpp"

namespace harmonium::detail {

namespace {

void require_plausible_size(double pixels, std::string_view bytes) {
  constexpr double most_pixels_per_byte = 8 * 1100;  // one bit each, at deflate's best
  if (pixels > most_pixels_per_byte * static_cast<double>(bytes.size()))
    fail("the PNG picture is cut off or damaged (it claims {:g} pixels); copy it again", pixels);
  require_memory(64 * pixels, "the picture", "use a smaller one");
}

Tensor channels_first(const Tensor& interleaved) {
  const auto picture = interleaved.permute({2, 0, 1}).contiguous();
  const bool grey = picture.size(0) == 1 || (picture[0].equal(picture[1]) && picture[0].equal(picture[2]));
  return grey ? picture.narrow(0, 0, 1) : picture;
}

}  // namespace

Tensor parse_png(std::string_view bytes) {
  const auto on_error = [](png_structp /*png*/, const char* message) {
    fail("the PNG picture is cut off or damaged ({}); copy it again", message);
  };
  auto* png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, on_error,
                                     [](png_structp /*png*/, const char* /*warning*/) {});
  auto* info = png_create_info_struct(png);
  const auto freeing = c10::make_scope_exit([&] { png_destroy_read_struct(&png, &info, nullptr); });
  auto rest = bytes;
  png_set_read_fn(png, &rest, [](png_structp reader, png_bytep target, size_t count) {
    auto& unread = *static_cast<std::string_view*>(png_get_io_ptr(reader));
    if (count > unread.size()) png_error(reader, "it ends early");
    std::copy_n(unread.begin(), count, target);
    unread.remove_prefix(count);
  });
  png_read_info(png, info);
  const int64_t height = png_get_image_height(png, info), width = png_get_image_width(png, info);
  require_plausible_size(static_cast<double>(height) * static_cast<double>(width), bytes);
  png_set_expand(png);
  png_set_swap(png);
  png_set_interlace_handling(png);
  png_read_update_info(png, info);

  const bool deep = png_get_bit_depth(png, info) == 16;
  const int64_t channels = png_get_channels(png, info);
  auto pixels = torch::empty({height, width, channels}, deep ? torch::kUInt16 : torch::kByte);
  std::vector<png_bytep> rows(height);
  for (int64_t row = 0; row < height; ++row)
    rows[row] = static_cast<png_bytep>(pixels.data_ptr()) + row * png_get_rowbytes(png, info);
  png_read_image(png, rows.data());
  if (deep) pixels = pixels.to(torch::kInt);
  if (channels % 2 == 1) return channels_first(pixels);

  const double white = deep ? 65535 : 255;
  const auto colours = pixels.slice(2, 0, -1), opacity = pixels.slice(2, -1) / white;
  if (opacity.min().item<double>() == 1) return channels_first(colours);
  warn("pictures with transparent parts in their alpha channel are laid over white");
  return channels_first((white + opacity * (colours - white)).round().to(pixels.dtype()));
}

Tensor parse_png_as_displayed(std::string_view bytes) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  const auto freeing = c10::make_scope_exit([&] { png_image_free(&image); });
  const auto require = [&](bool holds) {
    if (!holds)
      fail("the PNG picture is cut off or damaged ({}); copy it again",
           static_cast<const char*>(image.message));
  };
  require(png_image_begin_read_from_memory(&image, bytes.data(), bytes.size()) != 0);
  require_plausible_size(static_cast<double>(image.width) * image.height, bytes);

  const bool colour = (image.format & PNG_FORMAT_FLAG_COLOR) != 0;
  image.format = colour ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY;
  image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;  // Scale 16 bits down to 8, with no change of gamma.
  const auto interleaved = torch::zeros({image.height, image.width, colour ? 3 : 1}, torch::kByte);
  require(png_image_finish_read(&image, nullptr, interleaved.data_ptr(), 0, nullptr) != 0);
  return channels_first(interleaved);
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
