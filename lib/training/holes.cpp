#include "training/holes.hpp"

#include "derive/energy_structure.hpp"
#include "derive/stack.hpp"
#include "harmonium/conditioning.hpp"
#include "harmonium/sampling.hpp"
#include "model/layer.hpp"

namespace harmonium::detail {

bool can_skip_missing(const Model& model, const Objective& objective) {
  const auto units = uniform_discrete_units(model.visible_layer());
  return units && units->states > 1 && objective.traits().skips_blank_units;
}

Tensor copies_of_rows(const Dataset& data, int64_t most) {
  const auto open = data.values.isnan().any(1).cpu();
  constexpr int64_t cells_for_a_copy = 500'000;
  const auto cells = std::max<int64_t>(1, open.sum().item<int64_t>() * data.values.size(1));
  return 1 + open * (std::clamp<int64_t>(most * cells_for_a_copy / cells, 2, most) - 1);
}

Dataset repeated_rows(const Dataset& data, const Tensor& copies) {
  const auto owners = torch::repeat_interleave(copies);
  auto rows = data.select(owners);
  rows.weights =
      (rows.weights.defined() ? rows.weights : torch::ones({1})) / copies.take(owners).to(torch::kDouble);
  return rows;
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

void HoleChains::advance_all(Model& model, VisibleData& data, int64_t steps, Generator& generator) {
  if (!data.filling().defined()) return;
  for (const auto& rows : torch::arange(data.rows()).split(affordable_batch(model, 4000)))
    advance(model, data, rows, steps, generator);
}

}  // namespace harmonium::detail
