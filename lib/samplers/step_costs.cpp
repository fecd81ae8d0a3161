#include "samplers/step_costs.hpp"

#include "model/layer.hpp"
#include "util/device.hpp"

namespace harmonium::detail {

double seconds_for_a_row(Derivation& derivation, Quantity quantity) {
  const auto& costs = derivation.analysis().costs(quantity);
  const bool fast = costs.fast && derivation.obstacle(quantity, typical_rows).empty();
  // The estimates are those of training, with a backward pass.
  const double speed = is_host(derivation.model().tensor_options().device()) ? 3 : 100;
  return 1e-6 * (fast ? costs.fast.value() : costs.general).microseconds / typical_rows / speed;
}

double seconds_for_a_move(Derivation& derivation, const std::string& method, int64_t leapfrog_steps) {
  const auto& model = derivation.model();
  const auto& layer = model.visible_layer();
  const auto columns = static_cast<double>(width(layer));
  constexpr double for_calls = 5e-7, for_a_unit = 4e-9, for_a_product = 2e-11;
  const double energy =
      for_calls + for_a_unit * columns + seconds_for_a_row(derivation, Quantity::free_energy);
  if (method == "gibbs") return 2 * energy;
  if (method == "gwg") return 4 * energy * std::sqrt(columns);

  double total = 0;
  if (method != "single-site")
    total += 2 * energy * static_cast<double>(method == "mala" ? 3 : leapfrog_steps + 2);
  const auto alike = uniform_discrete_units(layer);
  const auto row = alike ? reference_state(*alike, model.tensor_options()) : Tensor();
  if (const auto colours = alike ? derivation.independent_units(row).size() : 0; colours > 0)
    return total + static_cast<double>(colours) *
                       (energy + seconds_for_a_row(derivation, Quantity::flip_differences));
  const bool pairwise = alike && derivation.pairwise(row);
  for (const auto& [name, units, offset] : layer) {
    if (!has_steps(units)) continue;
    const auto states = static_cast<double>(units.states);
    total += static_cast<double>(units.count()) *
             (pairwise ? for_calls + for_a_product * states * columns : energy * (1 + states / 2));
  }
  return total;
}

}  // namespace harmonium::detail
