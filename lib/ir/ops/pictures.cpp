#include "ir/ops/pictures.hpp"

#include <fmt/format.h>

#include "ir/ops/rules.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {

Tensor PictureLayout::pictures(const Tensor& x) const {
  auto sizes = shape;
  sizes[0] = -1;
  if (!channels_last) return x.reshape(sizes);
  std::rotate(sizes.begin() + 1, sizes.begin() + 2, sizes.end());
  return x.reshape(sizes).movedim(-1, 1);
}

Tensor PictureLayout::columns(const Tensor& pictures, const Tensor& like) const {
  auto sizes = like.sizes().vec();
  sizes.back() = width();
  return (channels_last ? pictures.movedim(1, -1) : pictures).reshape(sizes);
}

Expr PictureLayout::take(Placement& placement, const Placed& pictures) const {
  return placement.in_order(channels_last ? pictures.with_positions(pictures.positions.movedim(1, -1))
                                          : pictures);
}

Placed PictureLayout::place(const Placement& placement, const Expr& x) const {
  const auto flat = placement.by_rows(x, {placement.rows(), width()});
  return flat.with_positions(pictures(flat.positions));
}

std::optional<PictureLayout> layout_of(const Lowering& lowering, c10::IntArrayRef shape) {
  if (shape[0] % lowering.placement.rows() != 0) return std::nullopt;
  // Convolutions and pooling are much quicker with the channels innermost, if those fill a vector.
  const bool convolves =
      std::ranges::any_of(lowering.record.operations, [&](const Record::Operation& operation) {
        return rule_for(lowering.record, operation).form == Form::convolution;
      });
  PictureLayout layout{shape.vec(),
                       convolves && shape.size() == 4 && shape[1] > threshold(Threshold::few_channels)};
  layout.shape[0] /= lowering.placement.rows();
  return layout;
}

Formula picture_map(const std::string& name, const Formulas& operands, const std::string& python,
                    const PictureLayout& from, const PictureLayout& to, bool transposed) {
  const auto& x = operands.front();
  const auto width = (transposed ? from : to).width();
  if (is_zero(x)) return spread(x->algebra->number(0), x->extent.height, width);
  const auto layout = [](const PictureLayout& of) {
    return fmt::format("({}, {})", python_tuple(of.shape), of.channels_last ? "True" : "False");
  };
  return whole_of(name + (transposed ? "′" : ""), operands,
                  fmt::format("{}({}, $0, {}, {})", transposed ? "_map_pictures_back" : "_map_pictures",
                              python, layout(from), layout(to)),
                  x->extent.height, width);
}

Links links_of_windows(const PictureLayout& from, const PictureLayout& to, const Windows& windows,
                       int64_t groups) {
  std::vector<Index> pixels{{0}};  // that each pixel of the result reads, built up one axis at a time
  for (size_t axis = 0; axis < windows.size(); ++axis) {
    std::vector<Index> longer;
    for (const auto& earlier : pixels) {
      for (const auto& window : windows[axis]) {
        auto& read = longer.emplace_back();
        for (const auto pixel : earlier) {
          for (const auto place : window) read.push_back(pixel * from.shape[axis + 2] + place);
        }
      }
    }
    pixels = std::move(longer);
  }
  Links links{Index(to.width()), {}};
  const auto in = from.shape[1] / groups, out = to.shape[1] / groups;
  for (int64_t picture = 0; picture < to.shape[0]; ++picture) {
    for (int64_t group = 0; group < groups; ++group) {
      for (int64_t pixel = 0; pixel < std::ssize(pixels); ++pixel) {
        for (int64_t channel = 0; channel < out; ++channel)
          links.group_of[to.column(picture, group * out + channel, pixel)] = std::ssize(links.groups);
        auto& read = links.groups.emplace_back();
        for (const auto source : pixels[pixel]) {
          for (int64_t channel = 0; channel < in; ++channel)
            read.push_back(from.column(picture, group * in + channel, source));
        }
      }
    }
  }
  return links;
}

Windows transposed_windows(const Windows& windows, const PictureLayout& to) {
  Windows result;
  for (size_t axis = 0; axis < windows.size(); ++axis) {
    auto& readers = result.emplace_back(to.shape[axis + 2]);
    for (int64_t place = 0; place < std::ssize(windows[axis]); ++place) {
      for (const auto source : windows[axis][place]) readers[source].push_back(place);
    }
  }
  return result;
}

}  // namespace harmonium::detail
