#include "derive/posterior/order.hpp"

#include <numeric>
#include "model/layer.hpp"

namespace harmonium::detail {
namespace {

using Role = Elimination::Role;

constexpr double most_enumerated_states = 4096;
/// A row takes as many numbers for each state as the two layers have columns.
constexpr double most_numbers_for_states = 1 << 20;
constexpr int64_t most_gaussian_units = 1024;
constexpr size_t most_enumerable_blocks = 8;

Index labels_of_units(const Layer& layer) {
  Index labels;
  for (const auto& [name, units, offset] : layer) {
    for (int64_t column = 0; column < units.width(); ++column)
      labels.push_back(offset + column - column % units.states);
  }
  return labels;
}

/// Labels under which the record shows no coupling. Each trace names pairs that it saw together, and they
/// merge. A dense coupling gives up only two units at a time, so a large group is taken to hold everything.
Index labels_of_groups(const Provenance& provenance, unsigned trusted, const Layer& layer) {
  constexpr int64_t largest_group = 64;
  auto labels = labels_of_units(layer), parents = labels;
  const auto root = [&](int64_t label) {
    while (parents[label] != label) label = parents[label] = parents[parents[label]];
    return label;
  };
  for (int64_t round = 0; round < largest_group; ++round) {
    const auto trace = trace_hidden(provenance, trusted, layer, labels);
    if (!trace.coupling) return labels;
    for (const auto& [first, second] : trace.joined) {
      const auto a = root(first), b = root(second);
      parents[std::max(a, b)] = std::min(a, b);
    }
    Index sizes(labels.size());
    for (auto& label : labels) ++sizes[label = root(label)];
    if (std::ranges::max(sizes) > largest_group) break;
  }
  std::ranges::fill(labels, 0);
  return labels;
}

/// Each choice of discrete blocks to enumerate that is affordable, the cheapest first.
std::vector<std::vector<Role>> choices_to_enumerate(const Layer& layer, const Index& groups,
                                                    int64_t columns) {
  std::vector<std::vector<Role>> choices{{layer.size(), Role::independent}};
  const auto states = [&](const auto& roles) { return Elimination::most_states(layer, roles, groups); };
  const double most =
      std::min(most_enumerated_states, std::max(2.0, most_numbers_for_states / static_cast<double>(columns)));
  for (size_t block = 0; block < layer.size() && choices.size() < size_t{1} << most_enumerable_blocks;
       ++block) {
    if (!layer[block].units.discrete()) continue;
    for (auto roles : std::vector(choices)) {
      roles[block] = Role::enumerated;
      if (states(roles) <= most) choices.push_back(roles);
    }
  }
  std::ranges::stable_sort(choices, {}, states);
  return choices;
}

}  // namespace

std::optional<LayerReading> find_order(const Provenance& provenance, unsigned trusted, const Layer& layer) {
  const auto units = labels_of_units(layer), groups = labels_of_groups(provenance, trusted, layer);
  // Follows the enumerated blocks, or else the others, of which all Gaussian ones count as one unit.
  const auto trace_of = [&](const std::vector<Role>& roles, bool enumerated) {
    auto labels = units;
    std::optional<int64_t> shared;
    for (size_t block = 0; block < layer.size(); ++block) {
      const auto first = labels.begin() + layer[block].offset;
      if (roles[block] == Role::gaussian)
        std::fill_n(first, layer[block].units.width(), *(shared = shared.value_or(*first)));
      if ((roles[block] == Role::enumerated) != enumerated)
        std::fill_n(first, layer[block].units.width(), -1);
    }
    return trace_hidden(provenance, trusted, layer, labels);
  };
  const auto columns = provenance.record().values.front().shape[1] + width(layer);
  for (auto roles : choices_to_enumerate(layer, groups, columns)) {
    auto trace = trace_of(roles, false);
    if (trace.coupling) {
      for (size_t block = 0; block < layer.size(); ++block) {
        if (is_real(layer[block].units)) roles[block] = Role::gaussian;
      }
      trace = trace_of(roles, false);
    }
    auto reading = read_layer(trace, layer, Side::hidden, false);
    bool closed = reading.obstacle.empty() && !reading.unsettled;
    for (size_t block = 0; block < layer.size(); ++block)
      closed = closed &&
               (roles[block] != Role::gaussian || (trace.degrees[block] >= 0 && trace.degrees[block] <= 2));
    if (!closed) continue;
    const auto [least, most] = std::ranges::minmax(trace_of(roles, true).degrees);
    reading.order = std::make_shared<const Elimination>(layer, roles, groups, least < 0 ? -1 : most);
    if (!reading.order->gaussians || reading.order->gaussians->size <= most_gaussian_units) return reading;
  }
  return std::nullopt;
}

}  // namespace harmonium::detail
