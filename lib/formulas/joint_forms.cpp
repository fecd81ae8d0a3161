#include "formulas/joint_forms.hpp"

#include <numbers>

#include "formulas/posterior_forms.hpp"
#include "structure/formula/python_call.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {

JointForms::JointForms(const Analysis& analysis, Translation& translate)
    : order_(*analysis.order), size_(order_.gaussians ? order_.gaussians->size : 0) {
  Formulas masses;
  for (const auto& values : closed_form(analysis.plan->hidden()).natural) {
    Formulas natural;
    for (const auto& value : values) natural.push_back(translate(value));
    masses.push_back(add_state(analysis, natural));
  }
  auto& algebra = *masses.front()->algebra;
  if (masses.size() == 2) {
    const auto odds = masses[1] - masses[0];
    log_mass_ = masses[0] + softplus_form(odds);
    states_[1].probability = named(function_of("sigmoid", {odds}), {"q"}, "on");
    states_[0].probability = 1 - states_[1].probability;
    return;
  }
  log_mass_ = masses.size() == 1 ? masses[0]
                                 : function_of("logsumexp", masses,
                                               fmt::format("_logaddexp({})", python_operands(masses.size())));
  for (size_t k = 0; k < masses.size(); ++k) {
    states_[k].probability = masses.size() == 1
                                 ? algebra.number(1, order_.groups)
                                 : named(function_of("exp", {masses[k] - log_mass_}),
                                         {"q", false, std::to_string(k)}, fmt::format("state_{}", k));
  }
}

Formula JointForms::add_state(const Analysis& analysis, const Formulas& natural) {
  auto& algebra = *natural.front()->algebra;
  std::map<int64_t, Formulas> by_block;
  Formulas gaussian;
  for (size_t n = 1; n < natural.size(); ++n) {
    const auto [kind, i, j] = analysis.plan->statistics[n];
    (kind == JointStatistic::Kind::independent ? by_block[i] : gaussian).push_back(natural[n]);
    if (kind != JointStatistic::Kind::gaussian || i != j) continue;
    // A gap has the precision 2π, and adds nothing.
    const auto& layout = order_.gaussians.value();
    std::vector gaps(order_.groups, -std::numbers::pi);
    for (const auto place : layout.places.index()) {
      if (place % size_ == i) gaps[layout.groups.index()[place / size_]] = 0;
    }
    gaussian.back() = gaussian.back() + algebra.literal(gaps);
  }
  std::vector<double> impossible;
  for (const auto count : order_.states_of) impossible.push_back(count > std::ssize(states_) ? 0 : -1e30);
  auto& state = states_.emplace_back();
  auto mass = natural.front() + algebra.literal(impossible);
  for (const auto& [block, eta] : by_block) {
    const auto& forms = state.independent[block] =
        family_forms(*analysis.hidden[block].family, order_.layer[block].units, eta);
    mass = mass + scattered(forms.log_normaliser, order_.unit_groups[block].index(), order_.groups);
  }
  if (gaussian.empty()) return mass;
  state.gaussian = whole_of("Gaussian", gaussian,
                            fmt::format("_gaussian({}, {})", size_, python_operands(gaussian.size())), 1,
                            order_.groups * (1 + size_ + size_ * size_));
  return mass + gaussian_run(std::ssize(states_) - 1, 0);
}

Formula JointForms::gaussian_run(int64_t state, int64_t run) const {
  return gathered(states_[state].gaussian, index_range(run * order_.groups, order_.groups));
}

Formula JointForms::gaussian_mean(int64_t state, int64_t i) const {
  return i == size_ ? log_mass_->algebra->number(1) : gaussian_run(state, 1 + i);
}

Formula JointForms::gaussian_covariance(int64_t state, int64_t i, int64_t j) const {
  return std::max(i, j) == size_ ? log_mass_->algebra->number(0)
                                 : gaussian_run(state, 1 + size_ * (1 + i) + j);
}

Formulas JointForms::means() const {
  auto& algebra = *log_mass_->algebra;
  Formulas blocks;
  int64_t gaussian_columns = 0;
  for (size_t block = 0; block < order_.layer.size(); ++block) {
    const auto& [name, units, offset] = order_.layer[block];
    const auto& groups = order_.column_groups[block].index();
    Index columns;
    for (const auto group : order_.roles[block] == Elimination::Role::gaussian ? groups : Index())
      columns.push_back(
          (1 + order_.gaussians.value().places.index()[gaussian_columns++] % size_) * order_.groups + group);
    auto mean = algebra.number(0, units.width());
    for (int64_t k = 0; const auto& [probability, independent, gaussian] : states_) {
      const auto* setting = order_.settings[k++].const_data_ptr<double>() + offset;
      const auto found = independent.find(static_cast<int64_t>(block));
      const auto given = found != independent.end() ? found->second.moments.front()
                         : columns.empty()          ? algebra.literal({setting, setting + units.width()})
                                                    : gathered(gaussian, columns);
      mean = mean + gathered(probability, groups) * given;
    }
    blocks.push_back(named_mean(mean, order_.layer, block, "ĥ", "code"));
  }
  return blocks;
}

Formula JointForms::mean_in_state(const JointSlot& slot) const {
  const auto [kind, i, j] = slot.statistic;
  if (kind == JointStatistic::Kind::state) return log_mass_->algebra->number(1);
  if (kind == JointStatistic::Kind::gaussian)
    return gaussian_covariance(slot.state, i, j) +
           gaussian_mean(slot.state, i) * gaussian_mean(slot.state, j);
  const auto means = states_[slot.state].independent.at(i).moments[j];
  const auto& units = order_.layer[i].units;
  return slot.units ? gathered(means, composed(index_range(slot.column, units.count(), units.states),
                                               slot.units->index()))
                    : means;
}

Formula JointForms::covariance_in_state(const JointSlot& a, const JointSlot& b) const {
  const auto [kind, i, j] = a.statistic;
  const auto [other_kind, k, l] = b.statistic;
  if (a.state != b.state || kind == JointStatistic::Kind::state || kind != other_kind || a.units != b.units)
    return log_mass_->algebra->number(0);
  if (kind == JointStatistic::Kind::independent)
    return gathered(states_[a.state].independent.at(i).covariance(j + a.column, l + b.column),
                    a.units->index());
  const auto m = [&](int64_t place) { return gaussian_mean(a.state, place); };
  const auto C = [&](int64_t row, int64_t column) { return gaussian_covariance(a.state, row, column); };
  // Isserlis's theorem.
  return C(i, k) * (C(j, l) + m(j) * m(l)) + C(i, l) * (C(j, k) + m(j) * m(k)) +
         m(i) * (m(k) * C(j, l) + m(l) * C(j, k));
}

Formula JointForms::moment(int64_t state, const JointStatistic& statistic) const {
  const auto p = states_[state].probability;
  const bool by_column = statistic.kind == JointStatistic::Kind::independent;
  return (by_column ? gathered(p, order_.column_groups[statistic.first].index()) : p) *
         mean_in_state({{}, state, statistic});
}

Formula JointForms::covariance(const JointSlot& a, const JointSlot& b) const {
  const auto p = states_[a.state].probability;
  const auto between = p * ((a.state == b.state ? 1 : 0) - states_[b.state].probability);
  return between * mean_in_state(a) * mean_in_state(b) + p * covariance_in_state(a, b);
}

}  // namespace harmonium::detail
