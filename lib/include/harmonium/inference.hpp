#pragma once

#include "harmonium/training.hpp"

// How strong a penalty should be, and how sure the fitted parameters are. A row of weight w counts as w rows.
namespace harmonium {

/// Fits along a path of strengths, from the strongest down.
struct PenaltyPath {
  /// The outcome at one strength.
  struct Fit {
    double strength = 0;   ///< As in `Penalty`.
    int64_t nonzero = 0;   ///< Entries of the parameter.
    double criterion = 0;  ///< Lower is better.
  };
  std::vector<Fit> fits;     ///< In the order in which they were made.
  double best_strength = 0;  ///< That of the lowest criterion.
};

/// Chooses the strength of `options.penalties[index]`, and leaves the model as it was. The criterion is
/// "validation", the loss on `options.validation`, or "ebic", for penalties that make zeros: twice the summed
/// loss after refitting the k entries that are not zero, plus k·log(rows · the length of the parameter's
/// first axis). Holes are filled for the whole path by draws from one weakly penalised fit.
PenaltyPath choose_strength(Model& model, Objective& objective, const Dataset& data,
                            const TrainOptions& options, size_t index, const std::string& criterion);

/// The sandwich H⁻¹·B·H⁻¹ for a model that minimises the objective on these data: the standard error of each
/// entry of each parameter, in float64. Entries that are exactly zero are taken as fixed, and get 0. So do
/// directions that the loss cannot see, such as a gauge. Rows may have holes, and the errors then grow by the
/// information that is missing. Refuses more than 6,000 other entries, where a coupled pair is one.
NamedTensors standard_errors(Model& model, Objective& objective, const Dataset& data, uint64_t seed = 0);

/// The standard errors of `count` smooth functions of the parameters, [count], for a model of any size.
/// `gradient(k)` gives that of the k-th by each parameter that it depends on.
Tensor standard_errors_of(Model& model, Objective& objective, const Dataset& data, int64_t count,
                          const std::function<NamedTensors(int64_t)>& gradient, uint64_t seed = 0);

/// How precise an estimator is beside maximum likelihood, as the rows grow many. With an efficiency of 0.5 it
/// needs twice the rows.
struct Efficiency {
  double overall = 0;            ///< The geometric mean over all directions in the parameters.
  double worst = 0;              ///< In the direction in which it does worst.
  NamedTensors variances;        ///< Of each entry, for one row.
  NamedTensors least_variances;  ///< Those of maximum likelihood, from the inverse Fisher information.
};

/// For data that come from the model itself. `samples` are draws from it or, if they have weights, all its
/// states with their probabilities. Refuses an estimator that does not converge to the true parameters.
Efficiency efficiency(Model& model, Objective& objective, const Dataset& samples, uint64_t seed = 0);

}  // namespace harmonium
