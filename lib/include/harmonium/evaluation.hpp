#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "harmonium/data.hpp"

// The measurements by which models are judged. Data are in the model's own space, after preprocessing.
namespace harmonium {

/// A value and its standard error, which is NaN where one draw cannot give it.
struct Estimate {
  double value = 0;  ///< The estimate itself.
  double error = 0;  ///< Its standard error.
};

/// How log Z is found.
struct LikelihoodOptions {
  /// "exact", "ais", "raise", or "auto" for exact wherever a layer can be enumerated. "own" takes the
  /// normalisation of a model that was trained over levels of noise, with no annealing.
  std::string method = "auto";
  int64_t chains = 100;  ///< That are annealed side by side, from each of two bases.
  /// The steps of the last annealing. With 0 they grow until two annealings agree, to at most 80,000 with
  /// block Gibbs moves, and 8,000 with the costlier single-site and HMC moves.
  int64_t temperatures = 0;
  /// What the broad base is fitted to; if empty, the data being measured.
  Dataset base_data{};
  uint64_t seed = 0;                                   ///< Of the chains.
  std::function<void(double fraction)> on_progress{};  ///< Told the share of the work that is done.
};

/// What `log_likelihood` found.
struct Likelihood {
  std::string method;  ///< "exact", "ais", "raise" or "own"
  Estimate log_z;      ///< The logarithm of the partition function.
  /// The mean over the rows, in nats. Its error is that of log Z; `row_error` is that of the finite test set.
  Estimate log_likelihood;
  double row_error = 0;              ///< The standard error of the mean over the rows.
  double effective_sample_size = 0;  ///< Of the chains' weights; 0 if none were needed.
  std::string warning{};             ///< Why the estimate is not to be trusted; empty if no reason is seen.
  /// Whether `log_likelihood` is a variational lower bound, since the hidden units cannot be summed out.
  bool bound = false;
  /// Whether log Z is a sum, or independent annealings agree on it. If not, quote the bracket.
  bool converged = true;
  /// The range in which log Z is taken to lie: two standard errors each way if it has converged, and
  /// otherwise up to what annealing backwards gives.
  std::pair<double, double> bracket{};
  double log_z_lower_bound = -INFINITY;  ///< The highest that any mode gives; −∞ if none was needed.
  int64_t temperatures = 0;              ///< Of the last annealing.
  /// Of a model that was trained over levels of noise: log Z at the highest, where the density is known. It
  /// is that of every level only as far as training has made it so. `log_z` is the check.
  std::optional<Estimate> own_log_z{};
};

/// AIS tends to overstate the likelihood, and reverse AIS ("raise") to understate it. Refuses an energy that
/// provably cannot be normalised.
Likelihood log_likelihood(Model& model, const Dataset& data, const LikelihoodOptions& options = {});

/// E[h|v] of each row, as `encode` gives it, with the data's labels.
Dataset features(Model& model, const Dataset& data);

/// Minimises the mean loss + ½·penalty·‖weights‖².
struct LinearClassifier {
  Tensor weights;                          ///< [features, classes]
  Tensor bias;                             ///< [classes]
  Tensor classes;                          ///< The labels, in increasing order.
  double penalty = 0;                      ///< The one that was chosen.
  double validation_error = 0;             ///< NaN if there was no validation set.
  std::vector<std::string> label_names{};  ///< The training data's, by which other data's labels are matched.

  /// The label of each row of features, [rows].
  Tensor predict(const Tensor& values) const;
  /// The fraction of rows that get the wrong label.
  Estimate error(const Dataset& data) const;
};

/// How `fit_classifier` works.
struct ClassifierOptions {
  /// "svm", one against the rest with the squared hinge, or "logistic", multinomial.
  std::string kind = "svm";
  /// The one with the fewest errors on the validation set wins; among equals, the largest.
  std::vector<double> penalties{1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5};
};

/// `validation` may be empty if there is only one penalty.
LinearClassifier fit_classifier(const Dataset& training, const Dataset& validation,
                                const ClassifierOptions& options = {});

/// The levels are those of `corrupt_rows` in distribution.hpp.
struct NoiseOptions {
  std::vector<double> levels{0, 0.1, 0.2, 0.3, 0.4, 0.5};  ///< Each is measured once.
  double peak = 0;    ///< The signal's range, for PSNR; 0 for that of the data.
  uint64_t seed = 0;  ///< Of the noise.
};

/// The error that one method leaves at one level of noise.
struct Denoising {
  double level;  ///< Of the noise.
  /// "noisy" for no denoising; "reconstruction" for one mean-field step; for real units, "map" for the
  /// minimum of F(v) + ‖v − noisy‖²/2σ².
  std::string method;
  Estimate mse;   ///< Of one value.
  Estimate psnr;  ///< 10 log₁₀(peak²/mse), in decibels.
};
/// Corrupts the rows at each level, and measures each method that suits the model.
std::vector<Denoising> denoise(Model& model, const Dataset& data, const NoiseOptions& options = {});

/// How the free energy responds to one level of noise.
struct Novelty {
  double level;          ///< Of the noise.
  Estimate free_energy;  ///< The mean over the noisy rows.
  Estimate rise;         ///< Over the same rows without noise.
};
/// Corrupts the rows at each level, and measures their free energy.
std::vector<Novelty> novelty(Model& model, const Dataset& data, const NoiseOptions& options = {});

/// F(v) of each row, in float64: the higher, the more novel. Where F is not exact, this is an upper bound.
Tensor novelty_scores(Model& model, const Dataset& data);

}  // namespace harmonium
