#include "training/holes.hpp"

#include "derive/stack.hpp"
#include "harmonium/conditioning.hpp"
#include "harmonium/sampling.hpp"
#include "model/layer.hpp"

namespace harmonium::detail {

bool can_skip_missing(const Model& model, const Objective& objective) {
  const auto units = uniform_discrete_units(model.visible_layer());
  return units && units->states > 1 && objective.traits().skips_blank_units;
}

void draw_holes(Model& model, VisibleData& data, Generator& generator) {
  const auto open = data.with_holes(torch::arange(data.rows()));
  if (open.numel() == 0) return;
  const auto answer = condition_on(model, data.with_free_units(open), generator,
                                   {.draws = 1, .steps = 50, .chains = 1, .temper = false});
  data.fill(open, answer.draws[0]);
}

bool HoleChains::suit(Model& model, const Objective& objective, const Dataset& data) {
  // An autoencoder is no estimator of the distribution, so its model cannot be trusted to fill a row.
  if (is_stack(model) || std::ranges::count(objective.traits().uses, "reconstruct") > 0) return false;
  if (!data.values.defined() || !data.values.is_floating_point() ||
      data.values.size(1) != file_columns(model.visible_layer()))
    return false;
  return !data.values.slice(1, file_columns(model.modelled_layer())).isnan().any().item<bool>();
}

void HoleChains::advance(Model& model, VisibleData& data, const Tensor& rows, int64_t steps,
                         Generator& generator) {
  const auto open = data.with_holes(rows);
  if (open.numel() == 0) return;
  const auto chains = harmonium::advance(
      model, {.v = data.batch(open).values, .step_size = step_size, .held = data.observed(open)}, steps,
      generator);
  step_size = chains.step_size;
  data.fill(open, chains.v);
}

}  // namespace harmonium::detail
