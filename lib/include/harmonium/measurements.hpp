#pragma once

#include <optional>

#include "harmonium/derive.hpp"
#include "harmonium/evaluation.hpp"
#include "harmonium/model_spec.hpp"
#include "harmonium/observer.hpp"
#include "harmonium/sampling.hpp"
#include "harmonium/training.hpp"

// The commands that do more than call one function of evaluation.hpp.
namespace harmonium {

/// As `measure`, with the loss's gradient by each parameter.
std::pair<Metrics, NamedTensors> measure_gradient(Model& model, Objective& objective, const Dataset& data,
                                                  uint64_t seed = 0);

/// The autoencoder's output for each row, in the model's own space.
Tensor reconstructions(Model& model, const Dataset& data);
/// The mean over the rows of ‖v − v̂‖², given those.
Estimate squared_error(const Model& model, const Dataset& data, const Tensor& reconstructed);
/// E[v|h] for each row of codes, in the model's own space.
Tensor decoded(Model& model, const Dataset& codes);

/// A likelihood, with the space that it is in.
struct DataLikelihood {
  Likelihood likelihood;  ///< In the model's own space.
  int64_t rows = 0;       ///< That were measured.
  std::string space;      ///< That it is in, such as "the preprocessed data (standardise)".
  /// Of the raw data; nothing if there is no preprocessing, or if it loses information.
  std::optional<double> raw{};
};
/// Annealing's base distribution is fitted to `base_source`, if one is given.
DataLikelihood measure_likelihood(const ModelSpec& model, const DataSpec& data,
                                  LikelihoodOptions options = {}, const std::string& base_source = "");

/// How well a model's features tell the labels apart.
struct Classification {
  LinearClassifier classifier;  ///< As it was fitted.
  Estimate error;               ///< A fraction of the test rows.
  int64_t rows = 0;             ///< Of the test set.
  bool exact = true;            ///< If not, the means are those of mean field.
};
/// By the hidden units' means. Without validation rows, a fifth of the training rows choose the penalty.
Classification measure_classification(const ModelSpec& model, const DataSpec& data,
                                      const ClassifierOptions& options = {}, uint64_t seed = 0);

/// How `draw_samples` works.
struct SampleOptions {
  int64_t count = 100;       ///< Each from a chain of its own.
  int64_t steps = 1000;      ///< Of each chain.
  SamplerOptions sampler{};  ///< That moves the chains.
  Dataset start{};    ///< Preprocessed rows to start the chains at; if empty, they start widely spread.
  uint64_t seed = 0;  ///< Of the starts and the moves.
  /// With one temperature and no `start`, pilot chains find out whether tempering is needed, and how much.
  bool temper = true;
};
/// The diagnostics are those of the worst unit, over 24 states from the second half of each chain. They are
/// NaN for fewer than 50 steps.
struct Samples : Chains {
  SamplerOptions sampler{};  ///< As it was used.
  double r_hat = 0;          ///< Split R-hat. Above 1.1, the chains still depend on where they started.
  double effective_sample_size = 0;  ///< How many independent draws those states are worth.
  int64_t worst_column = 0;          ///< The unit that the diagnostics are of.
};
/// Final states, on the CPU and with one-hot units as codes. Step sizes adapt in the first half only.
Samples draw_samples(Model& model, const SampleOptions& options, const Observer& observer = {});

/// The slowest path among those that the objective uses, and the cost of them all.
Explanation::Route explain_objective(Model& model, const Objective& objective);

}  // namespace harmonium
