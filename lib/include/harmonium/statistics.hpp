#pragma once

#include "harmonium/assessment.hpp"
#include "harmonium/inference.hpp"
#include "harmonium/model_spec.hpp"
#include "harmonium/observer.hpp"

// The commands `assess`, `compare` and `efficiency`, for saved models and raw data.
namespace harmonium {

/// `assess` of raw data, after the model's preprocessing. It knows the training file by its checksum.
Assessment assess(SavedModel& saved, const DataSpec& data, const AssessmentOptions& options = {});

/// A model to compare.
struct Candidate {
  std::string name;         ///< In the results.
  SavedModel saved;         ///< With its preprocessing.
  std::string objective{};  ///< One more loss to compare, such as the one that trained it.
};
/// From a run's folder or a saved model, which `spec.params` names.
Candidate open_candidate(const ModelSpec& spec);

/// What `compare` found.
struct Comparison {
  /// Between two models, in one measure.
  struct Difference {
    std::string first;    ///< The model's name.
    std::string second;   ///< The other's.
    std::string measure;  ///< "log-likelihood", where higher is better, or the name of a loss.
    /// The mean over the rows of the first's value less the second's. The error includes those of log Z.
    Estimate difference;
    std::string better;  ///< The name of that one; empty if the difference is within 1.96 errors of zero.
  };
  std::vector<Difference> differences;  ///< For each pair of models.
  std::vector<std::string> notes{};     ///< What was left out or is in doubt, and why.
  int64_t rows = 0;                     ///< Of the data.
};

/// Paired differences on the same raw rows, in the likelihood and in each loss that two models share.
/// Likelihoods are those of the raw data. Refuses two models that share no measure. With the method "none"
/// it leaves the likelihood out.
Comparison compare(const std::vector<Candidate>& candidates, const DataSpec& data,
                   const LikelihoodOptions& options = {});

/// Samples for `efficiency`: all states, weighted by their probabilities, if there are at most 2¹⁴, and
/// otherwise `count` draws.
Dataset states_or_samples(Model& model, int64_t count, uint64_t seed = 0, const Observer& observer = {});

/// Those of pl, rm, mpf, gsm and sm that suit the model.
std::vector<std::string> estimators_for(Model& model);

}  // namespace harmonium
