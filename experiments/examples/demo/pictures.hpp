#pragma once

#include <harmonium/core.hpp>
#include <numbers>

// The demo's data, and how it lays pictures out.
namespace harmonium::demo {

constexpr int64_t flower_side = 24;

/// Each of twelve coloured petals is there three times in five. [count, 3 · side · side]
inline Tensor clean_flowers(int64_t count) {
  constexpr int64_t petals = 12;
  const auto angle = torch::arange(petals).view({-1, 1, 1, 1}) * (2 * std::numbers::pi / petals);
  const auto x = torch::linspace(-1, 1, flower_side), y = x.unsqueeze(1);
  const auto along = (x * angle.cos() + y * angle.sin() - 0.62) / 0.38,
             across = (y * angle.cos() - x * angle.sin()) / 0.15;
  const auto colour =
      0.55 + 0.45 * (angle + torch::arange(3).view({3, 1, 1}) * (2 * std::numbers::pi / 3)).cos();
  const auto shapes = colour * (-(along.square() + across.square()).square()).exp();
  return (1.0 * (torch::rand({count, petals}) < 0.6)).mm(shapes.flatten(1));
}

/// Bits of 9 × 9 pixels. Each of the twelve strokes of a window frame is there half the time, and then one
/// pixel in fifteen is flipped.
inline Tensor speckled_glyphs(int64_t count) {
  const auto glyphs = torch::zeros({count, 9, 9}, torch::kBool);
  for (const int64_t line : {0, 4, 8}) {
    for (const int64_t start : {1, 5}) {
      for (const int64_t axis : {1, 2})
        glyphs.select(axis, line).narrow(1, start, 3).copy_(torch::rand({count, 1}) < 0.5);
    }
  }
  return 1.0 * (glyphs.flatten(1) ^ (torch::rand({count, 81}) < 1.0 / 15));
}

/// Square pictures with values from 0 to 1, `across` in each line, as bytes of [channels, height, width].
inline Tensor mosaic(const Tensor& rows, int64_t channels, int64_t across) {
  const auto side = std::llround(std::sqrt(rows.size(1) / channels));
  const auto framed = torch::constant_pad_nd(rows.detach().reshape({-1, across, channels, side, side}),
                                             {1, 1, 1, 1}, channels == 1 ? 0.6 : 1);
  return (255 * framed.clamp(0, 1)).permute({2, 0, 3, 1, 4}).flatten(3).flatten(1, 2).to(torch::kByte);
}

}  // namespace harmonium::demo
