#include "analysis/elimination.hpp"

#include "model/layer.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

using Role = Elimination::Role;

std::optional<Elimination::Gaussians> lay_out_gaussians(const Elimination& order) {
  std::map<int64_t, Index> columns_in;
  int64_t count = 0, size = 0;
  for (size_t block = 0; block < order.layer.size(); ++block) {
    if (order.roles[block] != Role::gaussian) continue;
    for (const auto group : order.column_groups[block].index()) {
      columns_in[group].push_back(count++);
      size = std::max(size, std::ssize(columns_in[group]));
    }
  }
  if (count == 0) return std::nullopt;
  Index groups, gathered, places(count);
  for (const auto& [group, columns] : columns_in) {
    groups.push_back(group);
    for (const auto column : columns) {
      places[column] = std::ssize(gathered);
      gathered.push_back(column);
    }
    gathered.resize(groups.size() * size, count);
  }
  return Elimination::Gaussians{
      size, {groups, order.groups}, {gathered, count + 1}, {places, std::ssize(gathered)}};
}

}  // namespace

Elimination::Elimination(Layer hidden, std::vector<Role> block_roles, const Index& labels,
                         int enumerated_degree)
    : layer(std::move(hidden)), roles(std::move(block_roles)), degree(enumerated_degree) {
  const Differentiating outside_inference;
  std::map<int64_t, int64_t> numbers;
  for (const auto label : labels) numbers.try_emplace(label, std::ssize(numbers));
  groups = std::ssize(numbers);
  states = static_cast<int64_t>(most_states(layer, roles, labels));
  states_of.assign(groups, 1);
  std::vector<Tensor> blocks;
  for (size_t block = 0; block < layer.size(); ++block) {
    const auto& [name, units, offset] = layer[block];
    const bool enumerated = roles[block] == Role::enumerated;
    Index by_unit, by_column, places;  // A group's states count with a digit for each of its units.
    for (int64_t column = offset; column < offset + units.width(); column += units.states) {
      const auto group = by_unit.emplace_back(numbers.at(labels[column]));
      by_column.insert(by_column.end(), units.states, group);
      if (enumerated) places.push_back(std::exchange(states_of[group], states_of[group] * choices(units)));
    }
    const auto codes = [&] {
      return torch::arange(states).unsqueeze(1).div(torch::tensor(places), "floor") %
             choices(layer[block].units);
    };
    blocks.push_back(enumerated ? states_from_codes(units, codes()).to(torch::kDouble)
                                : reference_state(units, torch::kDouble).expand({states, -1}));
    unit_groups.emplace_back(by_unit, groups);
    column_groups.emplace_back(by_column, groups);
  }
  settings = torch::cat(blocks, 1);
  gaussians = lay_out_gaussians(*this);
}

double Elimination::most_states(const Layer& layer, const std::vector<Role>& roles, const Index& labels) {
  std::map<int64_t, double> counts;
  double most = 1;
  for (size_t block = 0; block < layer.size(); ++block) {
    const auto& [name, units, offset] = layer[block];
    for (int64_t unit = 0; roles[block] == Role::enumerated && unit < units.count(); ++unit) {
      auto& count = counts.try_emplace(labels[offset + unit * units.states], 1).first->second;
      most = std::max(most, count *= static_cast<double>(choices(units)));
    }
  }
  return most;
}

Index Elimination::enumerated_groups() const {
  auto found = index_range(0, groups);
  std::erase_if(found, [&](int64_t group) { return states_of[group] == 1; });
  return found;
}

std::vector<Index> Elimination::members(size_t block) const {
  std::vector<Index> units(groups);
  for (int64_t unit = 0; const auto group : unit_groups[block].index()) units[group].push_back(unit++);
  return units;
}

std::string Elimination::describe() const {
  const auto named = [&](Role role) {
    std::vector<std::string> names;
    for (size_t block = 0; block < layer.size(); ++block) {
      if (roles[block] == role) names.push_back("'" + layer[block].name + "'");
    }
    return fmt::to_string(fmt::join(names, " and "));
  };
  std::vector<std::string> steps;
  if (const auto names = named(Role::independent); !names.empty()) steps.push_back(names + " unit by unit");
  if (gaussians)
    steps.push_back(fmt::format("{} as a Gaussian in {} dimensions", named(Role::gaussian), gaussians->size));
  if (const auto count = enumerated_groups().size(); count > 0) {
    steps.push_back(fmt::format("{} over {} states{}", named(Role::enumerated), states,
                                count > 1 ? fmt::format(", in each of {} groups", count) : ""));
  }
  return fmt::to_string(fmt::join(steps, ", then "));
}

bool Elimination::operator==(const Elimination& other) const {
  return roles == other.roles && degree == other.degree &&
         std::ranges::equal(unit_groups, other.unit_groups, {}, &Selection::index, &Selection::index);
}

std::vector<std::pair<double, double>> path_rule(int degree) {
  // Gauss and Legendre's, from the eigenvectors of the recurrence of Legendre's polynomials.
  const auto n = torch::arange(1, std::max(1, (degree + 1) / 2), torch::kDouble);
  const auto [points, vectors] = torch::linalg_eigh(torch::diag(n / (4 * n.square() - 1).sqrt(), -1));
  std::vector<std::pair<double, double>> rule;
  for (int64_t i = 0; i < points.size(0); ++i)
    rule.emplace_back(0.5 + 0.5 * points[i].item<double>(), vectors[0][i].square().item<double>());
  return rule;
}

}  // namespace harmonium::detail
