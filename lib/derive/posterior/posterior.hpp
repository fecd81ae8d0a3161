#pragma once

#include "derive/posterior/joint_plan.hpp"
#include "derive/posterior/tree_plan.hpp"
#include "families/forms.hpp"

namespace harmonium::detail {

class Jacobians;

/// p(h|v) as nodes of a program, for an energy of the form rest − Σ natural·T(h).
struct Posterior {
  struct Statistic {
    Expr natural;
    Expr moment;  ///< E[T]
  };

  Expr rest;
  Expr free_energy;
  std::vector<Statistic> statistics;         ///< Those whose natural parameters depend on v.
  std::function<std::vector<Expr>()> means;  ///< E[h] of each block.
  /// Σᵢ var[∂E/∂vᵢ] = Σ Cov[Tₐ, T_b] ∇ηₐ·∇η_b over the pairs of statistics.
  std::function<Expr(Jacobians&)> variance;
  /// ‖∂E[h]/∂v‖². It is empty for coupled units.
  std::function<Expr(Jacobians&)> contraction{};
  std::vector<Requirement> requirements{};
};

/// Of independent units. With the layers exchanged, it serves for p(v|h) too; `symbol` and `variable` label
/// the means.
Posterior independent_posterior(Program& program, const Separation& separation, const Layer& layer,
                                const std::vector<WantedBlock>& targets, const std::string& symbol,
                                const std::string& variable);

/// Of coupled units, from `plan_joint`: in each group, a mixture over its states.
Posterior eliminated_posterior(Program& program, const Separation& joint, const Elimination& order,
                               const std::vector<WantedBlock>& targets);

/// Of discrete units along chains or trees.
Posterior tree_posterior(Program& program, const Expr& v, const TreeTables& tables,
                         const std::shared_ptr<const HiddenTree>& tree);

/// Of one block `h` in which the energy is quadratic, A − η′h + ½h′Ph. Empty if P depends on an input.
std::optional<Posterior> gaussian_posterior(Program& program, const Expr& energy, const Expr& h,
                                            const Layer& layer);

/// η and P of an energy that is quadratic in `x`.
std::pair<Var, Var> field_and_precision(Program& program, const Expr& energy, const Expr& x);
/// P⁻¹η, to be printed.
Var solved(const Var& precision, const Var& field);

/// The mean of one block of a layer, under its name.
Var labelled_mean(const Var& mean, const Layer& layer, size_t block, const std::string& symbol,
                  const std::string& variable);

/// Σᵢⱼ weight(i, j)·∇partᵢ·∇partⱼ along the width, for a symmetric weight.
Var weighted_grams(Program& program, Jacobians& jacobians, const std::vector<Expr>& parts,
                   const std::function<Var(int64_t i, int64_t j)>& weight);

}  // namespace harmonium::detail
