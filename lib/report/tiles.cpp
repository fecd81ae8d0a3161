#include "report/tiles.hpp"

#include <c10/util/accumulate.h>

#include "data/pictures.hpp"
#include "data/visible_data.hpp"
#include "files/png.hpp"

namespace harmonium::detail {

Tensor tile(const Tensor& rows, const std::vector<int64_t>& shape, bool signed_tiles) {
  const auto picture = picture_shape(shape).value();
  auto x = rows.detach().to(torch::kCPU, torch::kFloat);
  x = signed_tiles ? 0.5 + 0.5 * x / x.abs().amax(1, true).clamp_min(1e-30)
                   : (x - x.min()) / (x.max() - x.min()).clamp_min(1e-30);
  const bool channels_last = shape.size() == 3 && shape != picture;
  x = channels_last ? x.unflatten(1, shape).permute({0, 3, 1, 2}) : x.unflatten(1, picture);

  constexpr int64_t least_side = 28;
  const auto zoom = std::max<int64_t>(1, least_side / std::max(picture[1], picture[2]));
  x = x.repeat_interleave(zoom, 2).repeat_interleave(zoom, 3);
  const auto across = static_cast<int64_t>(std::ceil(std::sqrt(rows.size(0))));
  const auto down = (rows.size(0) + across - 1) / across;
  constexpr double border = 0.2;
  x = torch::constant_pad_nd(x, {1, 1, 1, 1, 0, 0, 0, across * down - rows.size(0)}, border);
  return (x.unflatten(0, {down, across}).permute({2, 0, 3, 1, 4}).flatten(3).flatten(1, 2) * 255)
      .round()
      .to(torch::kByte);
}

std::optional<std::vector<int64_t>> drawing_shape(const SavedModel& saved) {
  const auto& shape = saved.preprocessing.input_shape();
  if (picture_shape(shape)) return shape;
  const auto columns =
      shape.empty() ? file_columns(saved.model->visible_layer()) : c10::multiply_integers(shape);
  const auto side = static_cast<int64_t>(std::llround(std::sqrt(columns)));
  return side * side == columns ? std::optional(std::vector{side, side}) : std::nullopt;
}

std::vector<Path> write_filters(const Path& folder, const SavedModel& saved) {
  const auto& visible = saved.model->visible_layer();
  const auto& shape = saved.preprocessing.input_shape();
  std::vector<Path> files;
  if (!picture_shape(shape) || width(visible) != file_columns(visible)) return files;
  for (const auto& parameter : saved.model->named_parameters()) {
    const auto matrix = parameter.value().detach();
    if (matrix.dim() != 2 || (matrix.size(0) != width(visible) && matrix.size(1) != width(visible))) continue;
    const auto filters = matrix.size(0) == width(visible) ? matrix.t() : matrix;
    constexpr int64_t most_filters = 1024;
    const auto strongest = filters.square().sum(1).argsort(0, /*descending=*/true).slice(0, 0, most_filters);
    files.push_back(folder / fmt::format("filters-{}.png", parameter.key()));
    write_file(
        files.back(),
        format_png(tile(saved.preprocessing.invert(filters.index_select(0, strongest), true), shape, true)));
  }
  return files;
}

}  // namespace harmonium::detail
