#include "runs/statistics/entry_columns.hpp"

#include "derive/energy_structure.hpp"
#include "derive/parameter_copy.hpp"
#include "model/layer.hpp"
#include "model/modes.hpp"
#include "rows/visible_data.hpp"
#include "runs/model_defaults.hpp"

namespace harmonium::detail {

std::map<std::string, std::vector<std::vector<int64_t>>> columns_of_entries(Model& model,
                                                                            const NamedTensors& places) {
  std::map<std::string, std::vector<std::vector<int64_t>>> columns;
  for (const auto& [name, own] : places) columns[name].resize(own.size(0));
  const auto& layer = model.visible_layer();
  // Enough rows for each pair of states to occur.
  int64_t rows = 64;
  for (const auto& block : layer) rows = std::max(rows, 8 * block.units.states * block.units.states);
  rows = std::min<int64_t>(rows, 4000);
  if (static_cast<double>(rows * file_columns(layer)) * static_cast<double>(parameter_numbers(model)) > 1e11)
    return columns;

  const Differentiating enabled;
  const Evaluating evaluating(model);
  const ScopedParameterCopy precise(model, torch::kDouble, /*keep_gradients=*/true);
  const auto parameters = distinct_parameters(model);
  std::vector<Tensor> wanted;
  for (const auto& [name, own] : places) wanted.push_back(parameters.at(name));
  const auto states = sample_states(model, rows);
  const auto factors = torch::randn({rows}, make_generator(0), torch::kDouble).to(states.v.device());
  const auto slopes = [&](const Tensor& v) {
    return derivatives(Energy(model)(v, states.h).dot(factors), wanted, false);
  };
  const auto before = slopes(states.v);
  for (int64_t column = 0; column < file_columns(layer); ++column) {
    const auto unit = unit_of(layer, column);
    const auto v = states.v.clone(), own = v.narrow(1, unit.offset, unit.units.width());
    own.copy_(own.roll(1, 0));
    const auto after = slopes(v);
    for (size_t i = 0; const auto& [name, listed] : places) {
      const auto changed = ~after[i].isclose(before[i], 1e-9, 1e-9).cpu().take(listed);
      for (const auto& entry : changed.nonzero().unbind())
        columns[name][entry.item<int64_t>()].push_back(column);
      ++i;
    }
  }
  for (auto& [name, entries] : columns) {
    for (auto& own : entries) own.resize(own.size() > 2 ? 0 : own.size());
  }
  return columns;
}

}  // namespace harmonium::detail
