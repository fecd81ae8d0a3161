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
/// first axis).
PenaltyPath choose_strength(Model& model, Objective& objective, const Dataset& data,
                            const TrainOptions& options, size_t index, const std::string& criterion);

/// The sandwich H⁻¹·B·H⁻¹ for a model that minimises the objective on these data: the standard error of each
/// entry of each parameter, in float64. Entries that are exactly zero are taken as fixed, and get 0. So do
/// directions that the loss cannot see, such as a gauge. Refuses more than 2,000 other entries.
NamedTensors standard_errors(Model& model, Objective& objective, const Dataset& data, uint64_t seed = 0);

}  // namespace harmonium
