#include "harmonium/levels.hpp"

#include "derive/view.hpp"
#include "harmonium/derive.hpp"
#include "model/layer.hpp"
#include "model/levels.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium {
namespace {

Tensor rows_at(const Model& model, const Tensor& v, const Tensor& levels) {
  detail::require_layer(model, model.visible_layer(), v, "v");
  if (levels.sizes() != c10::IntArrayRef{v.size(0), 1})
    detail::fail("the levels have shape {}, but must be [{}, 1]", levels.sizes().vec(), v.size(0));
  return detail::with_level_column(model, v, detail::level_coordinate(model, levels.to(v.options())));
}

}  // namespace

Tensor draw_levels(const Model& model, int64_t rows, Generator& generator) {
  const auto ends = detail::level_coordinates(model);
  const auto start = torch::rand({1}, detail::generator_on(ends.device(), generator), ends.options());
  const auto shares = (torch::arange(rows, ends.options()) / rows + start).frac();
  return detail::level_at(model, torch::lerp(ends[0], ends[1], shares.unsqueeze(1)));
}

Tensor free_energy_at(Model& model, const Tensor& v, const Tensor& levels) {
  return free_energy(detail::view_over_levels(model, false), rows_at(model, v, levels));
}

Tensor score_at(Model& model, const Tensor& v, const Tensor& levels) {
  auto& view = detail::view_over_levels(model, false);
  return detail::without_level_column(model, score(view, rows_at(model, v, levels)));
}

Tensor flip_differences_at(Model& model, const Tensor& v, const Tensor& levels) {
  auto& view = detail::view_over_levels(model, false);
  return detail::without_level_column(model, modelled_flip_differences(view, rows_at(model, v, levels)));
}

LevelSlopes slopes_at(Model& model, const Tensor& v, const Tensor& levels) {
  auto& view = detail::view_over_levels(model, true);
  const auto both = score(view, rows_at(model, v, levels));
  return {detail::without_level_column(model, both), -both.select(1, width(model.modelled_layer()))};
}

}  // namespace harmonium
