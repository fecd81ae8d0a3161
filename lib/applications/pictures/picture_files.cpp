#include "data/patches.hpp"
#include "files/bytes.hpp"
#include "harmonium/files.hpp"
#include "harmonium/restoration.hpp"
#include "util/text.hpp"

namespace harmonium {
namespace {

/// An array of pictures, and how its axes are arranged.
class PictureArray {
 public:
  /// A PNG of 16 bits is scaled to 8 for a model that has seen no more.
  explicit PictureArray(const std::string& source, const Preprocessing::Origin& origin = {1, 0, {}}) {
    auto data = load_data(source, {.reader = origin.reader});
    if (data.values.defined() && data.values.scalar_type() == torch::kInt && origin.peak <= 255 &&
        (std::filesystem::is_directory(source) || detail::lower_case(source).ends_with(".png")))
      data.values = data.values / 257.0;
    if (!data.values.defined())
      detail::fail("the pictures in {} differ in size; restore one file at a time", source);
    auto array = data.values.unflatten(1, data.shape);
    shape_ = array.sizes().vec();
    if (array.dim() == 2) array = array.unsqueeze(0);
    // A last axis of 3 beside two longer ones holds the colours of one picture.
    if (array.dim() == 3) array = array.unsqueeze(array.size(2) == 3 && array.size(0) > 3 ? 0 : 1);
    const auto stored = array.sizes().slice(1).vec();
    const auto planes = detail::picture_shape(stored);
    if (!planes || array.numel() == 0) {
      detail::fail(
          "{} has shape {}; give pictures × height × width, with any colours before or after those two",
          source, shape_);
    }
    channels_last_ = *planes != stored;
    pictures = channels_last_ ? array.movedim(3, 1) : array;
  }

  Tensor arranged_alike(const Tensor& others) const {
    return (channels_last_ ? others.movedim(1, 3) : others).reshape(shape_);
  }

  Tensor pictures;  ///< [count, channels, height, width]

 private:
  std::vector<int64_t> shape_;
  bool channels_last_ = false;
};

Tensor read_mask(const std::string& source, const Tensor& pictures) {
  auto mask = PictureArray(source).pictures != 0;
  if (mask.size(1) != pictures.size(1)) mask = mask.any(1, true);
  if (mask.sizes().slice(2) != pictures.sizes().slice(2) ||
      (mask.size(0) != 1 && mask.size(0) != pictures.size(0))) {
    detail::fail(
        "the mask is {} of {} × {}, and the data {} of {} × {}; give one mask of their size, or one each",
        mask.size(0), mask.size(2), mask.size(3), pictures.size(0), pictures.size(2), pictures.size(3));
  }
  return mask;
}

}  // namespace

Tensor restore_file(const SavedModel& saved, const std::string& source, const std::string& mask,
                    const std::filesystem::path& out, const RestoreOptions& options) {
  const PictureArray given(source, saved.preprocessing.origin());
  const auto& pictures = given.pictures;
  const bool as_png = out.extension() == ".png";
  if (as_png && pictures.size(0) > 1)
    detail::fail("a PNG holds one picture, and there are {}; give --out FILE.npy", pictures.size(0));
  if (as_png && saved.preprocessing.origin().peak > 255)
    detail::fail("the model's pictures have more than the 8 bits of a written PNG; give --out FILE.npy");
  auto restored = restore(saved, pictures, mask.empty() ? Tensor() : read_mask(mask, pictures), options);
  as_png ? save_png(out, restored[0]) : save_npy(out, given.arranged_alike(restored));
  return restored;
}

}  // namespace harmonium
