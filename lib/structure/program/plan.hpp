#pragma once

#include "structure/program/calculus.hpp"
#include "structure/program/flip_plan.hpp"
#include "structure/program/joint_plan.hpp"
#include "structure/program/pooled_squares.hpp"
#include "structure/record.hpp"

namespace harmonium::detail {

/// A fast path, or the reason why there is none.
template <typename Path>
struct Attempt {
  std::optional<Path> path;
  std::string obstacle;
};

/// Ē(v) = rest − Σ moment·natural is the expected energy, with the moments E[T(h)] as inputs of their own, so
/// that derivatives by v hold them fixed.
struct ScorePlan {
  struct Moment {
    size_t block;
    int64_t statistic;
    Expr input;
  };
  std::vector<Moment> moments;
  Expr gradient;
};

struct ScoreTermsPlan {
  /// variance = Σ Cov[Tᵢ, Tⱼ]·gram over these.
  struct Pair {
    size_t block;
    int64_t i;
    int64_t j;
    Expr gram;
  };
  std::vector<Pair> pairs;
  Expr curvature;
  std::vector<JointSlot> slots;  ///< For coupled units, what i and j count.
  std::vector<PooledSquares> pooled{};

  std::vector<Expr> values() const;
};

using Families = std::vector<std::shared_ptr<const Family>>;

/// Every fast path that an energy's structure allows. Each is worked out when it is first asked for.
class Plan {
 public:
  /// `visible_families` is empty where p(v|h) does not factorise. Throws an Obstacle if there is no program.
  /// Unless `columns` is empty, the variance and the curvature are sums over these visible units alone.
  Plan(const Record& record, Layer visible_blocks, const Families& visible_families, Layer hidden_blocks,
       const Families& hidden_families, std::shared_ptr<const Elimination> elimination, Index columns);

  /// For coupled units, as `plan_joint` gives it.
  const Attempt<Separation>& hidden() const;
  const Attempt<Separation>& visible() const;
  const Attempt<ScorePlan>& score() const;
  const Attempt<ScoreTermsPlan>& score_terms() const;
  const Attempt<FlipPlan>& flips() const;
  const Attempt<MovePlan>& moves() const;
  /// The energy without h as one quadratic form in discrete units.
  const Attempt<Quadratic>& couplings() const;

  Layer visible_layer;
  Layer hidden_layer;
  std::shared_ptr<Program> program;
  Expr v;
  std::vector<Expr> h;
  Expr energy;
  std::shared_ptr<const Elimination> order;  ///< Null unless the hidden units are coupled.
  std::vector<JointStatistic> statistics;

 private:
  Units discrete_units() const;

  std::vector<WantedBlock> visible_targets_;
  std::vector<WantedBlock> hidden_targets_;
  Index columns_;
  mutable Adjoints adjoints_;  // of the expected energy
  mutable std::optional<Attempt<Separation>> hidden_;
  mutable std::optional<Attempt<Separation>> visible_;
  mutable std::optional<Attempt<ScorePlan>> score_;
  mutable std::optional<Attempt<ScoreTermsPlan>> score_terms_;
  mutable std::optional<Attempt<FlipPlan>> flips_;
  mutable std::optional<Attempt<MovePlan>> moves_;
  mutable std::optional<Attempt<Quadratic>> couplings_;
};

}  // namespace harmonium::detail
