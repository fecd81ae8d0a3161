#include "evaluation/rows.hpp"
#include "harmonium/measurements.hpp"
#include "harmonium/registry.hpp"
#include "harmonium/statistics.hpp"
#include "model/supports.hpp"

namespace harmonium {
namespace {

/// The values that each column of a file can take; nothing if they make too many states.
std::vector<Tensor> values_of_columns(const Layer& layer) {
  constexpr double most_states = 1 << 14;
  std::vector<Tensor> columns;
  double states = 1;
  for (const auto& [name, units, offset] : layer) {
    const double choices = units.discrete() ? static_cast<double>(detail::choices(units))
                                            : 1 + detail::count_limit(units).value_or(HUGE_VAL);
    states *= std::pow(choices, units.count());
    if (states > most_states) return {};
    const auto codes = torch::arange(choices, torch::kDouble);
    columns.insert(columns.end(), units.count(),
                   units.states == 1 ? codes.where(codes > 0, detail::low_state(units)) : codes);
  }
  return columns;
}

}  // namespace

Dataset states_or_samples(Model& model, int64_t count, uint64_t seed, const Observer& observer) {
  const auto columns = values_of_columns(model.visible_layer());
  if (columns.empty()) return draw_samples(model, {.count = count, .steps = 200, .seed = seed}, observer).v;
  Dataset states(torch::cartesian_prod(columns).view({-1, std::ssize(columns)}));
  states.weights = (-detail::precise_free_energies(model, states)).softmax(0);
  return states;
}

std::vector<std::string> estimators_for(Model& model) {
  const auto suitable = objective_names(model);
  std::vector<std::string> names{"pl", "rm", "mpf", "gsm", "sm"};
  std::erase_if(names, [&](const std::string& name) { return std::ranges::count(suitable, name) == 0; });
  return names;
}

}  // namespace harmonium
