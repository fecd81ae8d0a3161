#include "applications/pictures/tiles.hpp"

#include <c10/util/accumulate.h>
#include <torch/utils.h>

#include "data/patches.hpp"
#include "harmonium/autoencoder.hpp"
#include "rows/visible_data.hpp"
#include "util/autograd.hpp"

namespace harmonium {
namespace detail {
namespace {

/// How active the unit of each of `count` filters is: its mean, or for continuous units, whose mean says
/// little, how much it varies. Filters that feed no block one to one go by their length.
Tensor activation(Model& model, const Tensor& parameter, const Tensor& filters, const Tensor& v) {
  const Differentiating enabled;
  for (const auto& block : v.defined() ? model.hidden_layer() : Layer()) {
    if (block.units.width() != filters.size(0)) continue;
    const auto means = encode(model, v).narrow(1, block.offset, block.units.width());
    if (!derivative(means, parameter, false).any().item<bool>()) continue;
    return (block.units.discrete() ? means.mean(0) : means.std(0) / means.abs().mean(0)).detach();
  }
  return filters.square().sum(1);
}

}  // namespace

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

Tensor draw_rows(const Tensor& rows, const std::vector<int64_t>& shape, bool signed_values) {
  if (picture_shape(shape) && c10::multiply_integers(shape) == rows.size(1))
    return tile(rows, shape, signed_values);
  // Few columns are widened, so that the matrix is not a thin strip.
  const auto matrix = rows.repeat_interleave(std::max<int64_t>(1, rows.size(0) / rows.size(1)), 1);
  constexpr int64_t least_side = 300;
  const auto zoom = std::max<int64_t>(1, least_side / std::ranges::max(matrix.sizes()));
  const auto enlarged = matrix.repeat_interleave(zoom, 0).repeat_interleave(zoom, 1);
  return tile(enlarged.reshape({1, -1}), enlarged.sizes().vec(), signed_values);
}

}  // namespace detail

Tensor draw_pictures(const SavedModel& saved, const Tensor& rows) {
  const auto shape = detail::drawing_shape(saved);
  if (!shape) throw Error("the model's rows are not pictures; write the samples to FILE.npy");
  const auto& steps = saved.preprocessing.steps();
  const auto pixels = c10::multiply_integers(*shape);
  if (rows.size(1) != pixels + (!steps.empty() && steps.back().kind == "label" ? 1 : 0))
    throw Error("preprocessed rows are not pictures; leave out --preprocessed");
  return detail::tile(rows.slice(1, 0, pixels), *shape, false);
}

NamedTensors draw_filters(const SavedModel& saved, const Tensor& v) {
  using namespace detail;
  const auto columns = width(saved.model->visible_layer());
  const auto& steps = saved.preprocessing.steps();
  if (!steps.empty() && (steps.front().kind == "columns" || steps.back().kind == "label")) return {};
  NamedTensors pictures;
  for (const auto& parameter : saved.model->named_parameters()) {
    const auto matrix = parameter.value().detach();
    const auto picture = picture_shape(saved.preprocessing.input_shape());
    if (picture && matrix.dim() == 4 && matrix.size(1) == picture->front() && matrix.size(3) > 1 &&
        (matrix.size(1) == 1 || matrix.size(1) == 3))  // a first convolution
      pictures[parameter.key()] = tile(matrix.flatten(1), matrix.sizes().slice(1).vec(), true);
    if (matrix.dim() != 2 || (matrix.size(0) != columns && matrix.size(1) != columns)) continue;
    const auto filters = matrix.size(0) == columns ? matrix.t() : matrix;
    constexpr int64_t most_filters = 1024;
    const auto order = activation(*saved.model, parameter.value(), filters, v)
                           .argsort(0, /*descending=*/true)
                           .slice(0, 0, most_filters);
    pictures[parameter.key()] = draw_rows(saved.preprocessing.invert(filters.index_select(0, order), true),
                                          saved.preprocessing.input_shape(), true);
  }
  return pictures;
}

}  // namespace harmonium
