#pragma once

#include "derive/plan.hpp"
#include "derive/posterior/natural.hpp"

// Estimates of the work in each derived quantity, by which the cheaper path is taken.
namespace harmonium::detail {

enum class Quantity : uint8_t { free_energy, visible_given, score, score_terms, flip_differences };

struct Cost {
  double microseconds =
      0;  ///< For a batch of `typical_rows`, on a nominal processor. Only ratios have a meaning.
  std::string words;
};

struct Costs {
  Cost general;
  std::optional<Cost> fast;

  /// The estimates are rough, so the fast path is given up only for a clear gain.
  bool general_is_cheaper() const { return fast && 1.5 * general.microseconds < fast->microseconds; }
};

constexpr int64_t typical_rows = 100;
/// In microseconds: what every step takes for its loss and for autograd.
constexpr double work_around_terms = 250;

std::map<Quantity, Cost> general_costs(const Model& model, const Record& record,
                                       const std::vector<Fit>& hidden, const std::vector<Fit>& visible,
                                       const Elimination* order, const HiddenTree* tree);
/// Empty if the plan has no path to the quantity.
std::optional<Cost> fast_cost(Quantity quantity, const Plan& plan);

Cost cost_of_values(const Plan& plan, const std::vector<Expr>& values, const Replacements& replacements = {});
/// Of each part of a `FlipPlan`.
Cost cost_of_flips(const Plan& plan, const TreeMoves& moves);
Cost cost_of_flips(const Plan& plan, const Quadratic& quadratic);
Cost cost_of_flips(const Plan& plan, const MovedPart& summand);
/// The kernel works `in_logarithms` where the weights are large.
Cost cost_of_flips(const Plan& plan, const HiddenFlips& flips, const Units& units,
                   bool in_logarithms = false);

/// In microseconds.
struct StepOverhead {
  double plain_gradient;  ///< Of the energy as it is written, by autograd.
  double fixed;           ///< What a step takes beside its terms, as to see that the energy is unchanged.
};
StepOverhead overhead_of_step(const Record& record);

/// The work in the moves of these blocks, where the plan has a path to them.
std::string cost_of_moves(const Plan& plan, const Layer& blocks);

/// "two matrix products" from 2 and "matrix product".
std::string counted(int64_t count, const std::string& thing);

}  // namespace harmonium::detail
