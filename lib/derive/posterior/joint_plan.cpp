#include "derive/posterior/joint_plan.hpp"

#include <fmt/format.h>

#include "ir/calculus.hpp"
#include "model/layer.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

using Role = Elimination::Role;

/// Each state is a copy of the program.
int64_t most_planned() { return threshold(Threshold::most_planned_states); }

class JointPlanner {
 public:
  JointPlanner(Program& program, const Expr& energy, const Elimination& order,
               const std::vector<WantedBlock>& targets)
      : program_(program),
        energy_(energy),
        order_(order),
        targets_(targets),
        settings_(split_blocks(order.layer, order.settings)) {}

  Separation plan() {
    Separation joint{at(energy_, 0, 1), {}};
    std::vector<WantedBlock> independent;
    for (size_t block = 0; block < targets_.size(); ++block) {
      if (order_.roles[block] == Role::independent) independent.push_back(targets_[block]);
    }
    const auto gaussian = gaussian_coefficients();
    for (int64_t k = 0; k < order_.states; ++k) {
      const auto given =
          independent.empty() ? Separation() : separate(program_, at(energy_, k, 1, false), independent);
      auto& natural = joint.natural.emplace_back(1, -1 * change(k, joint.rest));
      for (size_t block = 0, i = 0; block < targets_.size(); ++block) {
        if (order_.roles[block] != Role::independent) continue;
        const auto references = targets_[block].family->statistics(settings_[block][0]);
        for (size_t s = 0; const auto& eta : given.natural[i++]) {
          natural.push_back(eta);
          natural.front() = program_.add(
              natural.front(),
              -1 * by_group(block, program_.multiply(eta, pattern_of(program_, references[s++]))));
        }
      }
      for (const auto& coefficient : gaussian) natural.push_back(at(coefficient, k, 1));
    }
    return joint;
  }

 private:
  /// `x` with the enumerated units at this point of the path to state k, and the others at their references.
  /// Unless `all`, the independent ones stay free.
  Expr at(const Expr& x, int64_t k, double point, bool all = true) {
    return program_.rewrite(x, [&](const Node* node) -> std::optional<Expr> {
      for (size_t block = 0; block < targets_.size(); ++block) {
        if (node == targets_[block].input.node && (all || order_.roles[block] != Role::independent))
          return pattern_of(program_, settings_[block][0].lerp(settings_[block][k], point));
      }
      return std::nullopt;
    });
  }

  Expr by_group(size_t block, const Expr& x) {
    return program_.scatter(x, order_.column_groups[block].index(), order_.groups);
  }

  /// Of the sum of the columns of `x`, by a block.
  Expr slope_of(const Expr& x, size_t block) {
    Adjoints adjoints;
    seed(program_, adjoints, x, number(1, x.width));
    return differentiate(program_, adjoints, targets_[block].input);
  }

  /// The same by the Gaussian units: for each place, with a column for each group.
  std::vector<Expr> slopes_by_place(const Expr& x) {
    const auto& gaussians = order_.gaussians.value();
    std::vector places(gaussians.size, number(0, order_.groups));
    auto next = gaussians.places.index().begin();
    for (size_t block = 0; block < targets_.size(); ++block) {
      if (order_.roles[block] != Role::gaussian) continue;
      std::vector columns(gaussians.size, Index(order_.groups, -1));
      for (int64_t column = 0; const auto group : order_.column_groups[block].index())
        columns[*next++ % gaussians.size][group] = column++;
      const auto slope = slope_of(x, block);
      for (size_t i = 0; i < places.size(); ++i) {
        if (std::ranges::max(columns[i]) >= 0)
          places[i] = program_.add(places[i], program_.gather(slope, columns[i]));
      }
    }
    return places;
  }

  /// Of the Gaussian `joint_statistics`, once those units are set to 0.
  std::vector<Expr> gaussian_coefficients() {
    std::vector<Expr> coefficients;
    const auto slopes = order_.gaussians ? slopes_by_place(energy_) : std::vector<Expr>();
    for (size_t i = 0; i < slopes.size(); ++i) {
      const auto precision = slopes_by_place(slopes[i]);
      for (size_t j = i; j < slopes.size(); ++j) coefficients.push_back((i == j ? -0.5 : -1) * precision[j]);
      coefficients.push_back(-1 * slopes[i]);
    }
    return coefficients;
  }

  /// Each group's change of energy from state 0 to state k, as `joint_terms` finds it.
  Expr change(int64_t k, const Expr& base) {
    auto total = number(0, order_.groups);
    const auto groups = order_.enumerated_groups();
    if (k == 0) return total;
    if (order_.degree < 0) {
      if (groups.size() > 1) throw Obstacle("the energy is no polynomial in the units that are enumerated");
      return program_.scatter(program_.add(at(energy_, k, 1), -1 * base), groups, order_.groups);
    }
    for (size_t block = 0; block < targets_.size(); ++block) {
      if (order_.roles[block] != Role::enumerated) continue;
      const auto slope = slope_of(energy_, block);
      const auto step = pattern_of(program_, settings_[block][k] - settings_[block][0]);
      for (const auto& [point, weight] : path_rule(order_.degree))
        total = program_.add(total, weight * by_group(block, program_.multiply(at(slope, k, point), step)));
    }
    return total;
  }

  Program& program_;
  Expr energy_;
  const Elimination& order_;
  const std::vector<WantedBlock>& targets_;
  std::vector<Tensor> settings_;
};

}  // namespace

Expr pattern_of(Program& program, const Tensor& values) {
  std::map<double, Index> places;
  const auto numbers = values.flatten().contiguous();
  for (int64_t j = 0; j < numbers.numel(); ++j) places[numbers.const_data_ptr<double>()[j]].push_back(j);
  if (places.size() == 1) return number(places.begin()->first, numbers.numel());
  auto total = number(0, numbers.numel());
  for (const auto& [value, columns] : places) {
    if (value != 0)
      total =
          program.add(total, program.scatter(number(value, std::ssize(columns)), columns, numbers.numel()));
  }
  return total;
}

std::vector<JointStatistic> joint_statistics(const Elimination& order,
                                             const std::vector<WantedBlock>& targets) {
  std::vector<JointStatistic> statistics(1);
  for (int64_t block = 0; block < std::ssize(targets); ++block) {
    const auto count =
        order.roles[block] == Role::independent ? std::ssize(targets[block].family->probe_points()) : 0;
    for (int64_t s = 0; s < count; ++s) statistics.push_back({JointStatistic::Kind::independent, block, s});
  }
  const auto size = order.gaussians && order.gaussians->size <= most_planned() ? order.gaussians->size : 0;
  for (int64_t i = 0; i < size; ++i) {
    for (int64_t j = i; j <= size; ++j) statistics.push_back({JointStatistic::Kind::gaussian, i, j});
  }
  return statistics;
}

Separation plan_joint(Program& program, const Expr& energy, const Elimination& order,
                      const std::vector<WantedBlock>& targets) {
  if (order.gaussians && order.gaussians->size > most_planned())
    throw Obstacle(fmt::format("more than {} hidden units are jointly Gaussian", most_planned()));
  if (order.states > most_planned())
    throw Obstacle(fmt::format("a group of hidden units has more than {} states", most_planned()));
  return JointPlanner(program, energy, order, targets).plan();
}

std::vector<JointSlot> moving_slots(Program& program, const Separation& joint, const Elimination& order,
                                    const std::vector<JointStatistic>& statistics) {
  std::vector<JointSlot> slots;
  const auto add = [&](JointSlot slot) {
    if (!slot.natural.is_constant()) slots.push_back(std::move(slot));
    if (std::ssize(slots) > most_planned())
      throw Obstacle(
          fmt::format("v moves more than {} statistics in a group of hidden units", most_planned()));
  };
  std::map<std::pair<size_t, size_t>, std::shared_ptr<const Selection>>
      selections;  // by block and place in the group
  for (int64_t k = 0; k < order.states; ++k) {
    for (size_t i = 0; i < statistics.size(); ++i) {
      const bool by_unit = statistics[i].kind == JointStatistic::Kind::independent;
      if (!by_unit) add({joint.natural[k][i], k, statistics[i]});
      if (!by_unit || joint.natural[k][i].is_constant()) continue;
      const auto block = static_cast<size_t>(statistics[i].first);
      const auto& units = order.layer[block].units;
      const auto members = order.members(block);
      for (size_t place = 0; place < std::ranges::max(members, {}, &Index::size).size(); ++place) {
        Index chosen;
        for (const auto& group : members) chosen.push_back(place < group.size() ? group[place] : -1);
        auto present = chosen;
        std::ranges::replace(present, -1, 0);
        const auto selection =
            selections.try_emplace({block, place}, std::make_shared<const Selection>(present, units.count()))
                .first->second;
        for (int64_t column = 0; column < units.states; ++column) {
          const auto columns = composed(index_range(column, units.count(), units.states), chosen);
          add({program.gather(joint.natural[k][i], columns), k, statistics[i], selection, column});
        }
      }
    }
  }
  return slots;
}

}  // namespace harmonium::detail
