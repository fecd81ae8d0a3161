#pragma once

#include "capture/record.hpp"
#include "compile/function.hpp"
#include "derive/flips/flip_plan.hpp"
#include "derive/flips/pairwise.hpp"
#include "derive/flips/tree_moves.hpp"
#include "derive/posterior/posterior.hpp"
#include "derive/score/by_terms.hpp"
#include "ir/calculus.hpp"

namespace harmonium::detail {

/// A fast path, or the reason why there is none.
template <typename Path>
struct Attempt {
  std::optional<Path> path;
  std::string obstacle;

  /// The path, or else throws the obstacle.
  const Path& required() const {
    if (!path) throw Obstacle(obstacle);
    return *path;
  }
};

struct ScoreTermsPlan {
  Expr error;
  Expr variance;
  Expr curvature;
  std::vector<PooledSquares> pooled{};
  std::vector<std::pair<TermGroup, SecondOrder>> by_terms{};
};

struct ContractionPlan {
  Expr value;
  std::vector<PooledSquares> pooled;
};

using Families = std::vector<std::shared_ptr<const Family>>;

/// Every fast path that an energy's structure allows. Each is worked out when it is first asked for.
class Plan {
 public:
  /// `visible_families` is empty where p(v|h) does not factorise. Throws an Obstacle if there is no program.
  /// Unless `columns` is empty, the variance and the curvature are sums over these visible units alone.
  Plan(const Record& record, Layer visible_blocks, const Families& visible_families, Layer hidden_blocks,
       const Families& hidden_families, std::shared_ptr<const Elimination> elimination,
       std::shared_ptr<const HiddenTree> hidden_tree, Index columns, int64_t modelled_width);

  /// For coupled units, as `plan_joint` gives it.
  const Attempt<Separation>& hidden() const;
  const Attempt<TreeTables>& tree_tables() const;
  const Attempt<Separation>& visible() const;
  const Attempt<Posterior>& posterior() const;
  /// p(v|h) in the same form, where that factorises.
  const Attempt<Posterior>& visible_posterior() const;
  /// ∇F = E[∇E]
  const Attempt<Expr>& gradient() const;
  const Attempt<ContractionPlan>& contraction() const;
  const Attempt<ScoreTermsPlan>& score_terms() const;
  const Attempt<FlipPlan>& flips() const;
  const Attempt<MovePlan>& moves() const;
  /// For the terms that `moves` leaves to `RankOneMoves`, and one whole block.
  const Attempt<CompiledMoves>& other_moves(const Block& block) const;
  /// Of a hidden tree, whose share `flips` and `moves` leave out.
  const Attempt<TreeMoves>& tree_moves(const Block& block) const;
  /// Discrete units that are all alike, as one block.
  Block flipped_block(bool with_context) const;
  /// The energy without h as one quadratic form in discrete units.
  const Attempt<Quadratic>& couplings() const;

  Layer visible_layer;
  Layer hidden_layer;
  bool on_host;
  std::shared_ptr<Program> program;
  Expr v;
  std::vector<Expr> h;
  Expr energy;
  std::shared_ptr<const Elimination> order;  ///< This and the next are as in `Analysis`.
  std::shared_ptr<const HiddenTree> tree;
  std::vector<JointStatistic> statistics;
  /// The functions that have been compiled so far, by what they compute.
  mutable std::map<std::string, std::shared_ptr<CompiledFunction>, std::less<>> compiled;
  mutable std::vector<PairwiseFlips> pairwise_flips;  ///< For each hidden block.

 private:
  Units discrete_units() const;

  std::vector<WantedBlock> visible_targets_;
  std::vector<WantedBlock> hidden_targets_;
  Index columns_;
  int64_t modelled_width_;
  mutable Adjoints adjoints_;  // of the expected energy
  mutable std::optional<Attempt<Separation>> hidden_;
  mutable std::optional<Attempt<Separation>> visible_;
  mutable std::optional<Attempt<Posterior>> posterior_;
  mutable std::optional<Attempt<Posterior>> visible_posterior_;
  mutable std::optional<Attempt<Expr>> gradient_;
  mutable std::optional<Attempt<ContractionPlan>> contraction_;
  mutable std::optional<Attempt<ScoreTermsPlan>> score_terms_;
  mutable std::optional<Attempt<FlipPlan>> flips_;
  mutable std::optional<Attempt<MovePlan>> moves_;
  mutable std::map<int64_t, std::optional<Attempt<CompiledMoves>>> other_moves_;  // By the offset.
  mutable std::optional<Attempt<Quadratic>> couplings_;
  mutable std::optional<Attempt<TreeTables>> tree_tables_;
  mutable std::map<std::pair<int64_t, int64_t>, std::optional<Attempt<TreeMoves>>>
      tree_moves_;  // By the offset and the width.
};

}  // namespace harmonium::detail
