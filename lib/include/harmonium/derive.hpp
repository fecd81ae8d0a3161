#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "harmonium/family.hpp"
#include "harmonium/model.hpp"

// What follows from an energy. Layers are flat, and results are differentiable in the parameters.
namespace harmonium {

/// The conditional distribution of one layer given the other.
class Conditionals {
 public:
  /// One `Conditional` for each block. `joint_sample` draws them together, where they are coupled.
  Conditionals(Layer layer, std::vector<std::shared_ptr<const Conditional>> blocks,
               std::function<Tensor(Generator&)> joint_sample = {});

  /// Where units are coupled, this is the marginal of the block, and has no `log_normaliser`.
  const Conditional& operator[](const std::string& name) const;
  /// [rows, layer width]
  Tensor mean() const;
  /// [rows, layer width]
  Tensor sample(Generator& generator) const;

 private:
  Layer layer_;
  std::vector<std::shared_ptr<const Conditional>> blocks_;
  std::function<Tensor(Generator&)> joint_sample_;
};

/// p(h|v).
Conditionals hidden_given(Model& model, const Tensor& v);
/// p(v|h). Refused where the visible units are not independent given h.
Conditionals visible_given(Model& model, const Tensor& h);

/// F(v) = −log ∫ exp(−E(v,h)) dh, [rows]. The integrand includes the base measures of counts.
Tensor free_energy(Model& model, const Tensor& v);

/// log Z, by enumerating the layer with fewer states. Refused unless one has at most 2²⁵ and the other can be
/// summed in closed form. Only first derivatives of the result are available.
Tensor log_partition(Model& model);
/// Refuses as `log_partition` would, without the work.
void require_enumerable(Model& model);

/// ∇ᵥ log p(v) = −∇F, [rows, width]. Differentiable in `v` too. It is zero in columns that are context, or
/// not continuous.
Tensor score(Model& model, const Tensor& v);

/// The score, and its derivative −(∇²F)r along a direction r for each row. Refuses as `require_smooth` does.
std::pair<Tensor, Tensor> score_along(Model& model, const Tensor& v, const Tensor& directions);

/// The latent-variable theorem: ½‖∇F‖² − ΔF = error + variance − curvature. Each is [rows], and a
/// sum over the continuous units that are modelled. A positive unit is weighed by v², which is to work in log
/// v. Units on a domain have its metric G inside each product, so that the sum is ½∇F′G∇F − div(G∇F).
struct ScoreTerms {
  Tensor error;      ///< Σᵢ ½ E[∂E/∂vᵢ]²
  Tensor variance;   ///< Σᵢ var[∂E/∂vᵢ]
  Tensor curvature;  ///< Σᵢ E[∂²E/∂vᵢ²]
};
/// Refuses as `require_smooth` does.
ScoreTerms score_terms(Model& model, const Tensor& v);

/// G·x at the rows `v`, for vectors like the score. It leaves the columns that are on no domain as they are.
Tensor metric_times(Model& model, const Tensor& v, const Tensor& x);

/// The theorem's terms over a batch. Each is a scalar.
struct MeanScoreTerms {
  Tensor loss;       ///< The sum of the means, each times its factor.
  ScoreTerms means;  ///< As `Batch::mean` takes them.
};

/// The means of terms that were found for each row of the batch.
inline MeanScoreTerms means_of(const ScoreTerms& terms, const Batch& batch,
                               const std::array<double, 3>& factors) {
  const ScoreTerms means{batch.mean(terms.error), batch.mean(terms.variance), batch.mean(terms.curvature)};
  return {factors[0] * means.error + factors[1] * means.variance + factors[2] * means.curvature, means};
}

/// The means of `score_terms`, as one compiled step. The default factors give the loss of score matching.
MeanScoreTerms mean_score_terms(Model& model, const Batch& batch,
                                const std::array<double, 3>& factors = {1, 1, -1});

/// Refuses a model whose density is not proved smooth in its continuous units, as integration by parts needs,
/// unless `Model::assume_smooth` vouches for it.
void require_smooth(Model& model);

/// F(v with one unit changed) − F(v), [rows, width]. Column d flips binary or spin unit d; for one-hot units
/// it moves the unit to that column's state, and is zero at the present state. `units` lists the units
/// wanted, in place of all, if all are alike. The other columns of a mixed layer are zero. Only first
/// derivatives of the result are available.
Tensor flip_differences(Model& model, const Tensor& v, const Tensor& units = {});

/// The same for the modelled units alone, which is quicker where there is context. Its columns are zero.
Tensor modelled_flip_differences(Model& model, const Tensor& v);

/// The same for adding `step`, which is 1 or −1, to each count. It is infinite where that leaves the support.
Tensor count_differences(Model& model, const Tensor& v, int64_t step);

/// How each quantity is computed, and what stands in the way of a fast path.
struct Explanation {
  /// How one quantity is computed.
  struct Route {
    std::string path;    ///< "fast", "general" or "refused"; for an objective also "sampled"
    std::string reason;  ///< Empty for the fast path.
    std::string cost{};  ///< Of one batch, in words, such as "two matrix products"; empty if refused.
  };
  std::map<std::string, std::string> hidden_families;   ///< By block.
  std::map<std::string, std::string> visible_families;  ///< By block; empty where p(v|h) does not factorise.
  /// For "free_energy", "score", "score_terms", "flip_differences" and "visible_given".
  std::map<std::string, Route> routes;
  /// How coupled hidden units are summed out, in words; empty if they are independent.
  std::string order{};
  /// If not, `order` has the layers in which they are sampled.
  bool exact = true;
  bool assumed_smooth = false;  ///< Whether `Model::assume_smooth` vouches for the energy.
};
/// What `harmonium explain` prints.
Explanation explain(Model& model);

/// The work in a step of exact score matching or of pseudo-likelihood, whichever suits the units, on 100
/// rows. It is counted from the compiled program, and given in plain gradients: those of the energy by its
/// parameters, as autograd takes them. Expect the measured ratio to lie within a factor of 3.
struct StepCost {
  /// One term of F, or several that share their work.
  struct Term {
    std::string term;         ///< Its outermost operations, such as "softplus(mm(v))".
    std::string route;        ///< Such as "closed form".
    double gradients = 0;     ///< Its own share.
    std::string operation{};  ///< For a slow term, the one that is responsible.
    std::string remedy{};     ///< A faster spelling of that, if there is one.
  };
  double gradients = 0;     ///< Of the whole step.
  std::vector<Term> terms;  ///< The costliest first. There are none if both objectives are refused.
};
/// What `harmonium explain` prints of each term.
StepCost explain_step(Model& model);

/// What `harmonium explain --tape` prints: the steps that the fast path runs for the free energy, and for
/// score matching where that applies.
std::string explain_tapes(Model& model);

}  // namespace harmonium
