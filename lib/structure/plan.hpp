#pragma once

#include "structure/record.hpp"
#include "structure/separate.hpp"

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
};

/// On discrete v, the rest is v·field + v′·quadratic·v and the natural parameters are v·slopes, up to
/// constants.
struct FlipPlan {
  Expr field;
  Expr quadratic;
  std::vector<std::vector<Expr>> slopes;
};

using Families = std::vector<std::shared_ptr<const Family>>;

/// Every fast path that an energy's structure allows.
struct Plan {
  /// `visible_families` is empty where p(v|h) does not factorise. Throws an Obstacle if there is no program.
  /// Unless `columns` is empty, the variance and the curvature are sums over these visible units alone.
  Plan(const Record& record, const Layer& visible_layer, const Families& visible_families,
       const Layer& hidden_layer, const Families& hidden_families, const Index& columns);

  Program program;
  Expr v;
  std::vector<Expr> h;
  Expr energy;

  Attempt<Separation> hidden;
  Attempt<Separation> visible;
  Attempt<ScorePlan> score;
  Attempt<ScoreTermsPlan> score_terms;
  Attempt<FlipPlan> flips;
};

}  // namespace harmonium::detail
