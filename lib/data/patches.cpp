#include "data/patches.hpp"

#include "rows/chunks.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"

namespace harmonium::detail {
namespace {

bool channels_last(const std::vector<int64_t>& shape) {
  return shape.size() == 3 && shape[0] != 1 && shape[0] != 3;
}

Tensor picture_at(const Dataset& data, int64_t row) {
  if (!data.pictures.empty()) return data.pictures[row];
  const auto picture = data.values[row].view(data.shape);
  if (data.shape.size() == 2) return picture.unsqueeze(0);
  return channels_last(data.shape) ? picture.permute({2, 0, 1}) : picture;
}

}  // namespace

Tensor with_channels(const Tensor& picture, int64_t channels) {
  if (picture.size(0) == channels) return picture;
  if (channels == 3) return picture.expand({3, -1, -1});
  const auto luma = 0.299 * picture[0] + 0.587 * picture[1] + 0.114 * picture[2];  // ITU-R BT.601
  return (picture.is_floating_point() ? luma : luma.round()).to(picture.dtype()).unsqueeze(0);
}

double brightest(const Dataset& data) {
  double peak = 0;
  for (const auto& part : data.values.defined() ? row_chunks(data.values) : data.pictures)
    peak = std::max(peak, part.nan_to_num(0, 0, 0).max().item<double>());
  return peak;
}

std::optional<std::vector<int64_t>> picture_shape(const std::vector<int64_t>& shape) {
  if (shape.size() == 2) return std::vector<int64_t>{1, shape[0], shape[1]};
  if (shape.size() != 3) return std::nullopt;
  if (!channels_last(shape)) return shape;
  if (shape[2] != 1 && shape[2] != 3) return std::nullopt;
  return std::vector{shape[2], shape[0], shape[1]};
}

int64_t patch_channels(const Dataset& data) {
  if (data.pictures.empty() && !picture_shape(data.shape)) {
    fail(
        "patches are cut from pictures, but a row has shape {}; give rows of [height, width] or [channels, "
        "height, width]",
        data.shape);
  }
  if (data.pictures.empty()) return picture_at(data, 0).size(0);
  const auto [least, most] =
      std::ranges::minmax(data.pictures, {}, [](const Tensor& x) { return x.size(0); });
  if (least.size(0) != most.size(0))
    warn("some pictures are grey and some in colour, so all patches are made grey");
  return least.size(0);
}

Dataset cut_patches(const Dataset& data, int64_t side, int64_t channels, int64_t count,
                    Generator& generator) {
  if (data.pictures.empty()) patch_channels(data);  // Refuses rows that are no pictures.
  const auto like = picture_at(data, 0);
  require_memory(
      static_cast<double>(count) * static_cast<double>(channels * like.element_size()) * std::pow(side, 2),
      fmt::format("{} patches", count), "lower --patch-count");
  const auto sources = torch::randint(data.rows(), {count}, generator, torch::kLong);
  const auto corners = torch::rand({count, 2}, generator, torch::kDouble);
  const auto source = sources.accessor<int64_t, 1>();
  const auto corner = corners.accessor<double, 2>();
  const auto patches = like.new_empty({count, channels, side, side});
  for (int64_t i = 0; i < count; ++i) {
    auto patch = picture_at(data, source[i]);
    if (patch.size(1) < side || patch.size(2) < side) {
      fail("picture {} is {} by {}, too small for patches of side {}; lower --patches", source[i],
           patch.size(1), patch.size(2), side);
    }
    for (const int64_t axis : {1, 2}) {
      patch = patch.narrow(
          axis, static_cast<int64_t>(corner[i][axis - 1] * static_cast<double>(patch.size(axis) - side + 1)),
          side);
    }
    patches[i].copy_(with_channels(patch, channels));
  }
  Dataset result(patches.squeeze(1));
  if (data.labels.defined()) result.labels = data.labels.index_select(0, sources);
  result.label_names = data.label_names;
  if (data.weights.defined()) result.weights = data.weights.index_select(0, sources);
  return result;
}

void turn_at_random(Dataset& patches, Generator& generator) {
  for (const auto& chunk : row_chunks(patches.values)) {
    const auto squares = chunk.view({chunk.size(0), -1, patches.shape.back(), patches.shape.back()});
    const auto chosen = torch::randint(2, {3, chunk.size(0), 1, 1, 1}, generator, torch::kBool);
    auto turned = torch::where(chosen[0], squares.mT(), squares);
    for (const int64_t axis : {2, 3}) turned = torch::where(chosen[axis - 1], turned.flip(axis), turned);
    squares.copy_(turned);
  }
}

Tensor picture_of(const Dataset& data, int64_t row, int64_t channels) {
  return with_channels(picture_at(data, row), channels);
}

}  // namespace harmonium::detail
