// The posterior of coupled units. Given its state, a group's other units are independent or jointly Gaussian.
#include <fmt/format.h>

#include <numbers>

#include "derive/posterior/joint.hpp"
#include "derive/posterior/posterior.hpp"
#include "ir/formula/python_call.hpp"

namespace harmonium::detail {
namespace {

/// From the coefficients of yᵢyⱼ for j ≥ i, each row of them followed by that of yᵢ, with a column for each
/// group. Gives the log-mass, the means and the covariances, each entry as a run of such columns.
Tensor gaussian_runs(const std::vector<Tensor>& coefficients, int64_t size, const std::string& block) {
  std::vector<Tensor> fields, entries(size * size);
  auto next = coefficients.begin();
  for (int64_t i = 0; i < size; ++i) {
    for (int64_t j = i; j < size; ++j)
      entries[i * size + j] = entries[j * size + i] = (i == j ? -2 : -1) * *next++;
    fields.push_back(*next++);
  }
  const auto stacked = [](const std::vector<Tensor>& parts) {
    return torch::stack(torch::broadcast_tensors(parts), 2);
  };
  const auto factor = cholesky_factor(stacked(entries).unflatten(2, {size, size}), block);
  const auto inverse =
      torch::linalg_solve_triangular(factor, torch::eye(size, factor.options()), /*upper=*/false);
  const auto whitened = inverse.matmul(stacked(fields).unsqueeze(3));
  const auto log_mass =
      0.5 * whitened.squeeze(3).square() - (factor.diagonal(0, 2, 3) / std::sqrt(2 * std::numbers::pi)).log();
  const auto covariance = inverse.mT().matmul(inverse).flatten(2).expand({whitened.size(0), -1, -1});
  return torch::cat({log_mass.sum(2, true), inverse.mT().matmul(whitened).squeeze(3), covariance}, 2)
      .mT()
      .flatten(1);
}

class GroupMixture {
 public:
  GroupMixture(Program& program, const Separation& joint, const Elimination& order,
               const std::vector<WantedBlock>& targets)
      : statistics(joint_statistics(order, targets)),
        one_{&program, number(1, order.groups)},
        order_(order),
        size_(order.gaussians ? order.gaussians->size : 0) {
    std::vector<Var> masses;
    for (const auto& natural : joint.natural) masses.push_back(add_state(natural, targets));
    normalise(masses);
  }

  std::vector<Expr> means() const {
    std::vector<Expr> blocks;
    int64_t gaussian_columns = 0;
    for (size_t block = 0; block < order_.layer.size(); ++block) {
      const auto& [name, units, offset] = order_.layer[block];
      const auto& groups = order_.column_groups[block].index();
      Index columns;
      for (const auto group : order_.roles[block] == Elimination::Role::gaussian ? groups : Index())
        columns.push_back((1 + order_.gaussians.value().places.index()[gaussian_columns++] % size_) *
                              order_.groups +
                          group);
      auto mean = one_.with(number(0, units.width()));
      for (int64_t k = 0; const auto& [probability, independent, gaussian] : states_) {
        const auto setting = order_.settings[k++].narrow(0, offset, units.width());
        const auto found = independent.find(static_cast<int64_t>(block));
        const auto given = found != independent.end() ? found->second.moments.front()
                           : columns.empty()          ? one_.with(pattern_of(*one_.program, setting))
                                                      : gaussian.gather(columns);
        mean = mean + probability.gather(groups) * given;
      }
      blocks.push_back(labelled_mean(mean, order_.layer, block, "ĥ", "code"));
    }
    return blocks;
  }

  /// For each of the statistic's columns.
  Var moment(int64_t state, const JointStatistic& statistic) const {
    const auto& p = states_[state].probability;
    const bool by_column = statistic.kind == JointStatistic::Kind::independent;
    return (by_column ? p.gather(order_.column_groups[statistic.first].index()) : p) *
           mean_in_state({{}, state, statistic});
  }

  /// Each slot is z·T, where z says whether the group is in the slot's state.
  Var covariance(const JointSlot& a, const JointSlot& b) const {
    const auto& p = states_[a.state].probability;
    const auto other = a.state != b.state    ? -states_[b.state].probability
                       : states_.size() == 2 ? states_[1 - a.state].probability
                                             : 1 - p;
    return p * (other * mean_in_state(a) * mean_in_state(b) + covariance_in_state(a, b));
  }

  std::vector<JointStatistic> statistics;
  Var log_mass;  ///< Of each group.
  std::vector<Requirement> requirements;

 private:
  struct State {
    Var probability{};
    std::map<int64_t, FamilyForms> independent{};  ///< By block.
    Var gaussian{};                                ///< As `gaussian_runs` gives them.
  };

  /// Returns each group's log-mass in the state.
  Var add_state(const std::vector<Expr>& natural, const std::vector<WantedBlock>& targets) {
    auto& program = *one_.program;
    std::map<int64_t, std::vector<Expr>> by_block;
    std::vector<Expr> gaussian;
    for (size_t n = 1; n < natural.size(); ++n) {
      const auto [kind, i, j] = statistics[n];
      (kind == JointStatistic::Kind::independent ? by_block[i] : gaussian).push_back(natural[n]);
      if (kind != JointStatistic::Kind::gaussian || i != j) continue;
      // A gap has the precision 2π, and adds nothing.
      const auto& layout = order_.gaussians.value();
      std::vector gaps(order_.groups, -std::numbers::pi);
      for (const auto place : layout.places.index()) {
        if (place % size_ == i) gaps[layout.groups.index()[place / size_]] = 0;
      }
      gaussian.back() =
          program.add(gaussian.back(), pattern_of(program, torch::tensor(gaps, torch::kDouble)));
    }
    // Unlike −∞, this mass for a state that a group lacks leaves the derivatives finite.
    const auto lacking = pattern_of(
        program, -1e30 * (torch::tensor(order_.states_of) <= std::ssize(states_)).to(torch::kDouble));
    auto& state = states_.emplace_back();
    auto mass =
        one_.with(program.add(natural.front(), lacking.is_zero() ? lacking : program.materialise(lacking)));
    for (const auto& [block, eta] : by_block) {
      const auto& forms = state.independent[block] =
          family_forms(program, targets[block].family, order_.layer[block], eta);
      mass = mass + one_.with(program.scatter(forms.log_normaliser, order_.unit_groups[block].index(),
                                              order_.groups));
      std::ranges::copy(forms.requirements, std::back_inserter(requirements));
    }
    if (gaussian.empty()) return mass;
    const auto runs = [size = size_, block = order_.gaussian_block()](const auto& x) {
      return gaussian_runs(x, size, block);
    };
    state.gaussian = one_.with(
        opaque(program,
               {"Gaussian", runs, fmt::format("_gaussian({}, {})", size_, python_operands(gaussian.size()))},
               gaussian, order_.groups * (1 + size_ + size_ * size_)));
    return mass + gaussian_run(std::ssize(states_) - 1, 0);
  }

  void normalise(const std::vector<Var>& masses) {
    log_mass = masses[0];
    states_[0].probability = one_;
    if (masses.size() == 2) {
      const auto odds = masses[1] - masses[0];
      log_mass = masses[0] + odds.softplus();
      states_[1].probability = odds.call("sigmoid").labelled({"q"}, "on");
      states_[0].probability = (-odds).call("sigmoid").shown_as(1 - states_[1].probability);
    }
    if (masses.size() <= 2) return;
    const std::vector<Expr> operands(masses.begin(), masses.end());
    const auto greatest = [](const auto& x) { return torch::stack(torch::broadcast_tensors(x)).amax(0); };
    const auto peak = one_.with(
        opaque(*one_.program, {.name = "max", .value = greatest, .flat = true}, operands, order_.groups));
    auto total = one_.filled(0);
    for (const auto& mass : masses) total = total + (mass - peak).call("exp");
    const Opaque printed{
        "logsumexp", {}, fmt::format("_logaddexp({})", python_operands(masses.size())), /*entrywise=*/true};
    log_mass = (total.call("log") + peak)
                   .shown_as(one_.with(opaque(*one_.program, printed, operands, order_.groups)));
    for (size_t k = 0; k < masses.size(); ++k) {
      states_[k].probability = ((masses[k] - peak).call("exp") / total)
                                   .shown_as((masses[k] - log_mass).call("exp"))
                                   .labelled({"q", false, std::to_string(k)}, fmt::format("state_{}", k));
    }
  }

  Var gaussian_run(int64_t state, int64_t run) const {
    return states_[state].gaussian.gather(index_range(run * order_.groups, order_.groups));
  }
  /// The place past the last holds 1.
  Var gaussian_mean(int64_t state, int64_t i) const { return i == size_ ? one_ : gaussian_run(state, 1 + i); }
  Var gaussian_covariance(int64_t state, int64_t i, int64_t j) const {
    return std::max(i, j) == size_ ? one_.filled(0) : gaussian_run(state, 1 + size_ * (1 + i) + j);
  }

  /// Of a slot's T, given that its group is in its state. A slot without `units` stands for all of a block.
  Var mean_in_state(const JointSlot& slot) const {
    const auto [kind, i, j] = slot.statistic;
    if (kind == JointStatistic::Kind::state) return one_;
    if (kind == JointStatistic::Kind::gaussian)
      return gaussian_covariance(slot.state, i, j) +
             gaussian_mean(slot.state, i) * gaussian_mean(slot.state, j);
    const auto& means = states_[slot.state].independent.at(i).moments[j];
    const auto& units = order_.layer[i].units;
    return slot.units ? means.gather(composed(index_range(slot.column, units.count(), units.states),
                                              slot.units->index()))
                      : means;
  }

  Var covariance_in_state(const JointSlot& a, const JointSlot& b) const {
    const auto [kind, i, j] = a.statistic;
    const auto [other_kind, k, l] = b.statistic;
    if (a.state != b.state || kind == JointStatistic::Kind::state || kind != other_kind || a.units != b.units)
      return one_.filled(0);
    if (kind == JointStatistic::Kind::independent)
      return states_[a.state]
          .independent.at(i)
          .covariance(j + a.column, l + b.column)
          .gather(a.units->index());
    const auto m = [&](int64_t place) { return gaussian_mean(a.state, place); };
    const auto C = [&](int64_t row, int64_t column) { return gaussian_covariance(a.state, row, column); };
    // Isserlis's theorem.
    return C(i, k) * (C(j, l) + m(j) * m(l)) + C(i, l) * (C(j, k) + m(j) * m(k)) +
           m(i) * (m(k) * C(j, l) + m(l) * C(j, k));
  }

  Var one_;  // in each group
  const Elimination& order_;
  int64_t size_;
  std::vector<State> states_;
};

}  // namespace

Posterior eliminated_posterior(Program& program, const Separation& joint, const Elimination& order,
                               const std::vector<WantedBlock>& targets) {
  const auto mixture = std::make_shared<const GroupMixture>(program, joint, order, targets);
  const auto variance = [&program, &order, joint, mixture](Jacobians& jacobians) {
    const auto slots = moving_slots(program, joint, order, mixture->statistics);
    std::vector<Expr> parts;
    std::ranges::transform(slots, std::back_inserter(parts), &JointSlot::natural);
    return weighted_grams(program, jacobians, parts,
                          [&](int64_t i, int64_t j) { return mixture->covariance(slots[i], slots[j]); })
        .expr;
  };
  Posterior posterior{joint.rest,
                      program.add(joint.rest, -mixture->log_mass.sum()),
                      {},
                      [mixture] { return mixture->means(); },
                      variance,
                      {},
                      mixture->requirements};
  for (int64_t state = 0; state < order.states; ++state) {
    for (size_t i = 0; const auto& natural : joint.natural[state]) {
      if (!natural.is_constant())
        posterior.statistics.push_back({natural, mixture->moment(state, mixture->statistics[i])});
      ++i;
    }
  }
  return posterior;
}

}  // namespace harmonium::detail
