#pragma once

#include "derive/analysis.hpp"
#include "formulas/family_forms.hpp"
#include "formulas/translation.hpp"

namespace harmonium::detail {

/// What a `Joint` computes, as formulas.
class JointForms {
 public:
  JointForms(const Analysis& analysis, Translation& translate);

  /// Of all groups together.
  Formula log_mass() const { return total(log_mass_); }
  Formulas means() const;
  Formula moment(int64_t state, const JointStatistic& statistic) const;
  Formula covariance(const JointSlot& a, const JointSlot& b) const;

 private:
  struct State {
    Formula probability{};
    std::map<int64_t, FamilyForms> independent{};  ///< By block.
    /// In runs of one column for each group: the Gaussians' log-mass, their means, and their covariances.
    Formula gaussian{};
  };

  /// Returns each group's log-mass in the state.
  Formula add_state(const Analysis& analysis, const Formulas& natural);
  Formula gaussian_run(int64_t state, int64_t run) const;
  Formula mean_in_state(const JointSlot& slot) const;
  Formula covariance_in_state(const JointSlot& a, const JointSlot& b) const;
  /// The place past the last holds 1.
  Formula gaussian_mean(int64_t state, int64_t i) const;
  Formula gaussian_covariance(int64_t state, int64_t i, int64_t j) const;

  const Elimination& order_;
  int64_t size_;
  std::vector<State> states_;
  Formula log_mass_;
};

}  // namespace harmonium::detail
