#pragma once

#include "harmonium/model.hpp"

namespace harmonium::models {

/// How a row of data is a picture. A flat row is a square if its length is one, and otherwise a single line.
struct Picture {
  int64_t channels = 1;        ///< Colours.
  int64_t height = 1;          ///< In pixels.
  int64_t width = 1;           ///< In pixels.
  bool channels_last = false;  ///< Whether a pixel's colours lie side by side in the row.

  /// Reads "shape".
  explicit Picture(const Options& o) {
    auto shape = o.shape();
    const auto side = static_cast<int64_t>(std::llround(std::sqrt(shape.front())));
    if (shape.size() == 1)
      shape = side * side == shape[0] ? std::vector{side, side} : std::vector{height, shape[0]};
    if (shape.size() > 3)
      throw Error(
          "a picture has at most three axes; give rows of [height, width] or [channels, height, width]");
    if (shape.size() == 2) shape.insert(shape.begin(), 1);
    channels_last = shape[0] != 1 && shape[0] != 3 && (shape[2] == 1 || shape[2] == 3);
    if (channels_last) shape = {shape[2], shape[0], shape[1]};
    std::tie(channels, height, width) = std::tie(shape[0], shape[1], shape[2]);
  }

  /// The length of a row.
  int64_t size() const { return channels * height * width; }
  /// [rows, channels, height, width]
  Tensor operator()(const Tensor& v) const {
    return channels_last ? v.reshape({-1, height, width, channels}).movedim(3, 1)
                         : v.reshape({-1, channels, height, width});
  }

  /// The shape of a bank of square filters. Those of a single line are one pixel high.
  std::vector<int64_t> filters(int64_t count, int64_t side) const {
    return {count, channels, height == 1 ? 1 : side, side};
  }
  /// The shape of their responses, where each filter lies wholly inside the picture.
  std::vector<int64_t> responses(const Tensor& bank, int64_t stride = 1) const {
    if (bank.size(2) > height || bank.size(3) > width)
      throw Error("the filters are larger than the picture; lower them with --set model.size=N");
    return {bank.size(0), (height - bank.size(2)) / stride + 1, (width - bank.size(3)) / stride + 1};
  }
};

}  // namespace harmonium::models
