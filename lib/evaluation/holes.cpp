#include "evaluation/holes.hpp"

#include <torch/utils.h>

#include "derive/energy_structure.hpp"
#include "families/registry.hpp"
#include "harmonium/evaluation.hpp"
#include "rows/visible_data.hpp"
#include "samplers/annealing.hpp"
#include "samplers/exact_conditioning.hpp"
#include "samplers/mixture_form.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

/// `typical` are whole rows, [states, width].
Tensor annealed_log_masses(Model& model, const Tensor& v, const Tensor& typical, Generator& generator) {
  Target target(model, v, /*shared=*/false);
  const auto path = make_annealing_path(target);
  auto local = generator_on(v.device(), generator);
  const auto filled = torch::where(v.isnan().unsqueeze(1), typical, v.unsqueeze(1));
  Annealer annealer(target, *path, target.states_of(filled, local), generator, [] {});
  constexpr int64_t chains = 16;
  return annealer.anneal(chains, path->usual_temperatures() / 50).log_z;
}

}  // namespace

Tensor annealed_free_energies(Model& model, const Tensor& v, Generator& generator) {
  constexpr int64_t typical = 32;
  std::vector<Tensor> parts;
  for (const auto& rows : v.split(1 + affordable_batch(model, 1 << 14) / typical))
    parts.push_back(-annealed_log_masses(model, rows, rows.slice(0, 0, 1).expand({typical, -1}), generator));
  return torch::cat(parts).to(v.options());
}

Tensor free_energies_over_holes(Model& model, const Dataset& data) {
  const torch::NoGradGuard no_gradients;
  auto generator = make_generator(0);
  const VisibleData rows(model, data, /*allow_holes=*/true);
  auto energies = torch::empty({data.rows()}, torch::kDouble);
  const auto all = torch::arange(data.rows());
  if (const auto form = mixture_form(model)) {
    for (const auto& index : all.split(1 << 15)) {
      const MixtureCells cells(model.visible_layer(), rows.with_free_units(index));
      energies.index_copy_(0, index, -form->given(cells, 0, /*with_means=*/false, generator).log_mass);
    }
    return energies;
  }
  const auto whole = all.masked_select(~data.values.isnan().any(1).cpu());
  if (whole.numel() > 0) energies.index_copy_(0, whole, novelty_scores(model, data.select(whole)));
  const auto note = [&](const Tensor& index, const Tensor& v, const Tensor& log_masses) {
    const auto own = with_base_measure(-log_masses.to(v.dtype()), model.visible_layer(), v.nan_to_num(0));
    energies.index_copy_(0, index, own.to(energies.options()));
  };
  ExactConditioning exact(model, 0, generator);
  std::vector open{all.slice(0, 0, 0)};
  for (const auto& group : rows_by_pattern(data.values)) {
    const auto index = torch::tensor(group), v = rows.with_free_units(index),
               log_masses = exact.log_masses(v);
    log_masses.defined() ? note(index, v, log_masses) : open.push_back(index);
  }
  const auto typical = rows.draw(64, generator);
  for (const auto& index : torch::cat(open).split(1 + affordable_batch(model, 1 << 14) / typical.size(0))) {
    const auto v = rows.with_free_units(index);
    if (index.numel() > 0) note(index, v, annealed_log_masses(model, v, typical, generator));
  }
  return energies;
}

}  // namespace harmonium::detail
