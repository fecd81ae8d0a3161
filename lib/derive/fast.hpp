#pragma once

#include "derive/analysis.hpp"
#include "derive/posterior/joint.hpp"

namespace harmonium::detail {

/// Moving v by δ adds δ·gradient + ½δ′·couplings·δ, where the couplings are symmetric.
struct Pairwise {
  Tensor gradient;
  Tensor couplings;
};

/// Runs an energy's plan with the present parameters. Each function needs its own part of the plan.
class FastPath {
 public:
  FastPath(const Analysis& analysis, const Plan& plan, Constants constants)
      : analysis_(analysis), plan_(plan), constants_(std::move(constants)) {}

  Constants& constants() { return constants_; }

  Natural hidden_natural(const Tensor& v) { return separated(true, v, false).natural; }
  Natural visible_natural(const Tensor& h) { return separated(false, h, false).natural; }
  Marginal marginal(const Tensor& v) { return separated(true, v, true); }
  /// Empty if the plan lists neither the states of the groups nor a tree's tables.
  std::optional<JointTerms> joint_terms(const Tensor& v);
  Tensor free_energy(const Tensor& v);
  Tensor hidden_free_energy(const Tensor& h);
  Tensor score(const Tensor& v);
  ScoreTerms score_terms(const Tensor& v);
  MeanScoreTerms mean_score_terms(const Batch& batch, const std::array<double, 3>& factors);
  /// ‖∂ĥ/∂v‖² of independent units.
  Tensor contraction(const Tensor& v);
  /// `count` times: p += kick·score(v), and then v += drift·p. Takes v, p, kick and drift, and gives v and p.
  std::vector<Tensor> leapfrog(const std::vector<Tensor>& state, int64_t count);
  /// `count` sweeps of block Gibbs over independent units.
  Tensor gibbs(const Tensor& v, int64_t count, Generator& generator);
  /// The tapes of all that has been compiled so far.
  std::string tapes();

  /// `columns` lists the columns wanted, in whole units; undefined for all. `of_context` says whether any of
  /// them may be context.
  Tensor flip_differences(const Tensor& v, const Units& units, const Tensor& columns, bool of_context);
  /// As `Derivation::block_differences`.
  std::vector<Tensor> block_differences(const Tensor& v, const Layer& blocks, double step);
  /// Empty unless the energy is quadratic. Not differentiable.
  std::optional<Pairwise> pairwise(const Tensor& v);

 private:
  /// `describe` gives the inputs and the outputs, and is called once for each name.
  using Signature = std::pair<std::vector<Expr>, std::vector<Output>>;
  template <typename Describe>
  CompiledFunction& compiled(std::string_view name, const Describe& describe,
                             const std::vector<PooledSquares>& pooled = {});
  /// Runs the compiled changes under some moves. `name` must tell them from all others.
  Tensor run_moves(const std::string& name, const Expr& delta, const std::vector<Expr>& changes,
                   const Tensor& v, const Tensor& steps);
  /// The change in a hidden tree's log-mass under the moves of a block.
  Tensor tree_changes(Evaluator& evaluate, const Block& block, const Tensor& steps);
  /// Runs such a function, and tests the posterior's requirements.
  template <typename Describe>
  std::vector<Tensor> run(std::string name, const Posterior& posterior, const std::vector<Tensor>& inputs,
                          const Describe& describe, std::vector<PooledSquares> pooled = {});
  /// The natural parameters of one layer given the other, and perhaps the rest of the energy.
  Marginal separated(bool of_hidden, const Tensor& given, bool with_rest);
  /// [rows], or [rows, width].
  Output per_row(const Expr& x, bool drops_width = true) const {
    return {plan_.program->repeat(x, true), drops_width};
  }
  std::vector<Expr> hidden_inputs() const;
  std::vector<Tensor> hidden_blocks(const Tensor& h) const;
  Evaluator at(const Tensor& v);

  const Analysis& analysis_;
  const Plan& plan_;
  Constants constants_;
  Tensor couplings_;  // Kept, since a sampler asks for them at every sweep.
};

}  // namespace harmonium::detail
