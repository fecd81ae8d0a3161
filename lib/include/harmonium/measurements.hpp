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

/// `measure` of preprocessed rows. Where they have holes, it is averaged over draws for those.
Tensor over_holes(Model& model, const Dataset& data, const std::function<Tensor(const Dataset&)>& measure,
                  uint64_t seed = 0);
/// The rows with one draw for their holes.
Dataset with_holes_drawn(Model& model, const Dataset& data, uint64_t seed = 0);

/// A likelihood, with the space that it is in.
struct DataLikelihood {
  Likelihood likelihood;  ///< In the model's own space.
  int64_t rows = 0;       ///< That were measured.
  std::string space;      ///< That it is in, such as "the preprocessed data (standardise)".
  /// Of the raw data; nothing if there is no preprocessing, or if it loses information.
  std::optional<double> raw{};
};
/// Annealing's broad base is fitted to `base_source`, if one is given.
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
  int64_t steps = 1000;      ///< Of each chain, at least.
  SamplerOptions sampler{};  ///< That moves the chains.
  /// Preprocessed rows, from which the search for modes starts too. Plain chains start at them, and a model
  /// with context takes that from them.
  Dataset start{};
  uint64_t seed = 0;  ///< Of the starts and the moves.
  /// Start at the modes, and go on until the chains mix, with tempering where they need it. Without this they
  /// are plain chains of exactly `steps` steps, whatever R-hat says of them. Those of "langevin" are always
  /// plain.
  bool temper = true;
};
/// The diagnostics are those of the unit that mixes worst. They are NaN for plain chains of under 36 steps.
struct Samples : Chains {
  SamplerOptions sampler{};          ///< As it was used.
  double r_hat = 0;                  ///< Above 1.1, the chains still depend on where they started.
  double effective_sample_size = 0;  ///< How many independent draws the chains are worth.
  int64_t worst_column = 0;          ///< The unit that the diagnostics are of.
  bool mixed = false;           ///< Whether the diagnostics pass. Only plain chains may be returned without.
  int64_t steps = 0;            ///< That each chain made in the end.
  int64_t annealing_steps = 0;  ///< That it made before those; 0 if the chains mixed without.
  /// Whether they are the ends of chains with no Metropolis test, which are no samples of p(v).
  bool unadjusted() const { return sampler.method == "langevin"; }
};
/// Final states, on the CPU and with one-hot units as codes. Throws an Error, which names the remedies, if
/// the chains have not mixed after some minutes' work.
Samples draw_samples(Model& model, const SampleOptions& given, const Observer& observer = {});

/// The chains that a run with Langevin dynamics was trained to make samples with: that sampler, and as many
/// steps as a chain lived on average. Nothing for any other run.
std::optional<SampleOptions> short_chains_of(const std::filesystem::path& run_folder);

/// The slowest path among those that the objective uses, and the cost of them all.
Explanation::Route explain_objective(Model& model, const Objective& objective);

}  // namespace harmonium
