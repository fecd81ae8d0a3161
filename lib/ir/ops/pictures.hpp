#pragma once

#include "ir/lower.hpp"
#include "ir/op.hpp"

namespace harmonium::detail {

/// How a row's columns hold pictures of one or more axes.
struct PictureLayout {
  Index shape;  ///< Pictures in a row, channels, and then the picture's own axes.
  bool channels_last;

  int64_t width() const { return c10::multiply_integers(shape); }
  int64_t area() const { return width() / (shape[0] * shape[1]); }
  int64_t column(int64_t picture, int64_t channel, int64_t pixel) const {
    return channels_last ? (picture * area() + pixel) * shape[1] + channel
                         : (picture * shape[1] + channel) * area() + pixel;
  }

  /// [..., width] as [pictures, channels, axes...].
  Tensor pictures(const Tensor& x) const;
  /// The opposite, with the leading axes of `like`.
  Tensor columns(const Tensor& pictures, const Tensor& like) const;
  Expr take(Placement& placement, const Placed& pictures) const;
  Placed place(const Placement& placement, const Expr& x) const;
};

/// The layout for a recorded tensor of [pictures, channels, axes...]; empty unless the rows share its
/// pictures evenly.
std::optional<PictureLayout> layout_of(const Lowering& lowering, c10::IntArrayRef shape);

/// The formula of a linear map between pictures, or of its transpose. `python` is a function of the pictures.
Formula picture_map(const std::string& name, const Formulas& operands, const std::string& python,
                    const PictureLayout& from, const PictureLayout& to, bool transposed);

/// For each axis and each place along it in the result, the places in the operand that it reads.
using Windows = std::vector<std::vector<Index>>;

/// The links of a map in which each channel reads a window of all the channels in its group.
Links links_of_windows(const PictureLayout& from, const PictureLayout& to, const Windows& windows,
                       int64_t groups);
/// The windows of the transposed map, whose result has this layout.
Windows transposed_windows(const Windows& windows, const PictureLayout& to);

}  // namespace harmonium::detail
