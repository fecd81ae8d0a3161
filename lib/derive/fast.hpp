#pragma once

#include "derive/analysis.hpp"
#include "derive/joint.hpp"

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

  const Constants& constants() const { return constants_; }

  Natural hidden_natural(const Tensor& v);
  Natural visible_natural(const Tensor& h);
  Marginal marginal(const Tensor& v);
  /// The same with the layers exchanged.
  Marginal visible_marginal(const Tensor& h);
  JointTerms joint_terms(const Tensor& v);
  Tensor score(const Tensor& v);
  ScoreTerms score_terms(const Tensor& v);
  /// ‖∂ĥ/∂v‖² of independent units, from the plan of the score's terms.
  Tensor contraction(const Tensor& v);
  /// `columns` lists the columns wanted, in whole units; undefined for all.
  Tensor flip_differences(const Tensor& v, const Units& units, const Tensor& columns);
  /// As `Derivation::moves`.
  std::vector<Tensor> moves(const Tensor& v, const Layer& blocks, double step);
  /// Empty unless the energy is quadratic. Not differentiable.
  std::optional<Pairwise> pairwise(const Tensor& v);

 private:
  Evaluator at(const Tensor& v);
  Evaluator at_hidden(const Tensor& h);
  JointTerms joint_terms(Evaluator& evaluate, bool with_base) const;
  using Covariance = std::function<Tensor(const ScoreTermsPlan::Pair&)>;
  /// Gives the program E[T(h)], and returns the covariances under the same p(h|v).
  Covariance set_moments(Evaluator& evaluate) const;

  const Analysis& analysis_;
  const Plan& plan_;
  Constants constants_;
  Tensor couplings_;  // Kept, since a sampler asks for them at every sweep.
};

}  // namespace harmonium::detail
