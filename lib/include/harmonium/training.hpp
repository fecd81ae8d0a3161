#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harmonium/data.hpp"
#include "harmonium/objective.hpp"

namespace harmonium {

/// Measurements by name.
using Metrics = std::map<std::string, double>;

/// Measurements after an epoch or an L-BFGS iteration. Epoch 0 is the starting model.
struct EpochReport {
  int64_t epoch = 0;   ///< Passes over the data so far.
  int64_t step = 0;    ///< Updates so far.
  double seconds = 0;  ///< Spent on updates so far.
  /// "loss" and its terms on up to 1,000 training rows; the same with "validation_" in front on all
  /// validation rows.
  Metrics metrics{};
};

/// strength·R(θ) for one parameter, added to the loss **summed** over the rows by their weights. Where the
/// energy sees only the symmetric part of θ, each pair counts once.
struct Penalty {
  /// The function R.
  enum class Kind : std::uint8_t {
    l2,  ///< Σθ²
    l1,  ///< Σ|θ|, which makes entries exactly zero.
    /// Σ‖group‖, which makes whole groups zero. A group is a pair's block in couplings of one-hot units, runs
    /// along the middle one of three axes, and is otherwise a slice of the first axis, such as a row.
    group,
    keep_zeros  ///< Entries that start as zero stay so, and the others are free. Needs no strength.
  };
  std::string parameter;  ///< Its registered name.
  Kind kind = Kind::l2;   ///< Of R.
  double strength = 0;    ///< At least 0.
};

/// How `train` works. Most fields are the flag of the same name.
struct TrainOptions {
  /// Negative for enough to make 10,000 steps, but from 10 to 1,000.
  int64_t epochs = -1;
  /// Rows are shared evenly among round(rows / batch) batches, so that none is short.
  int64_t batch = 100;
  std::string optimiser = "adam";  ///< "adam" or "sgd"
  double learning_rate = 0;        ///< 0 for the optimiser's default.
  double momentum = -1;            ///< SGD's momentum or Adam's β₁; negative for 0 and 0.9.
  /// Adds ½·weight_decay·‖θ‖² for each parameter with two or more axes.
  double weight_decay = 0;
  std::string schedule = "constant";  ///< "constant", "linear", "cosine" or "inverse-sqrt"
  /// Return an average of the iterates that leans on the last tenth of them.
  bool average = true;
  std::vector<std::string> frozen{};  ///< Names of parameters that keep their values.
  bool initialise = true;             ///< Call the model's `initialise` first.

  /// Other objectives to measure after each epoch, reported as "NAME_loss" and "NAME_TERM".
  std::vector<std::string> monitors{};
  Dataset validation{};  ///< Rows to measure after each epoch, and never to train on.
  /// Stop after this many epochs without a better validation loss, and return the best model; 0 never stops.
  int64_t patience = 0;
  int64_t lbfgs_iterations = 0;  ///< On the whole data set, after the epochs.

  uint64_t seed = 0;                                   ///< Of the batches' order and the objective's draws.
  std::function<void(const EpochReport&)> on_epoch{};  ///< Called with each report.
  bool self_check = true;                              ///< Call `self_check` before the first step.

  /// Zeros are exact. With L-BFGS they are also those of the minimum; the epochs' noise leaves too few.
  std::vector<Penalty> penalties{};
  /// A one-hot unit whose cell is missing has no state on, and no term in the loss, where otherwise it would
  /// be drawn from the model. For objectives of flips, such as pl.
  bool skip_missing = false;
  /// The names of W, a and b in an energy −v′Wh − a′v − b′h over bits. Steps are then those of the same model
  /// written with v − mean(v) and h − ½, in which a step in W is no large step in the biases.
  std::vector<std::string> centred{};
  /// Above 0, the average is an exponential moving one, in which an iterate weighs this times the next.
  double ema = 0;
  /// Where the loss is a quadratic in the parameters, it is minimised in up to this many passes over the
  /// rows, by conjugate gradients, or by a proximal method if a penalty makes zeros. 0 never does that. A
  /// negative number does it in place of the epochs, if those and the optimiser are left open.
  int64_t solve = -1;
  std::function<void(double share)> on_progress{};  ///< Told the share of the steps that is done.
};

/// How training ended.
struct TrainSummary {
  std::string reason;                ///< Why it stopped.
  std::vector<EpochReport> history;  ///< A report for each epoch, from 0.
  int64_t kept_epoch = 0;  ///< The epoch of the returned model: the last, or the best under early stopping.
};

/// Trains the model in place. If training diverges, throws an Error that names the step, with the model put
/// back to the end of the last good epoch.
TrainSummary train(Model& model, Objective& objective, const Dataset& data, const TrainOptions& options = {});

/// A source of batches and an optimiser of your own.
struct OwnParts {
  /// The next batch, as `to_batch` takes it. Nothing ends the epoch, and the call after that begins the next.
  std::function<std::optional<Dataset>()> next_batch;
  /// One update, such as `optimiser.step(closure)`. The closure leaves fresh gradients in the parameters of
  /// the model and the objective, and returns the loss.
  std::function<void(const std::function<Tensor()>& closure)> update;
  std::function<void(const EpochReport&)> on_step{};  ///< Is shown the loss of each batch, and its terms.
};

/// The same with those parts. It reads the options `epochs`, `average`, `ema`, `initialise`, `validation`,
/// `patience`, `seed`, `on_epoch` and `self_check`; the others belong to the optimiser. The model and the
/// objective start from the first batch. An epoch's "loss" is the mean over its batches.
TrainSummary train(Model& model, Objective& objective, const OwnParts& parts, const TrainOptions& options);

/// "loss" and its terms over a whole data set. An objective with no loss to compare gives the one-step
/// reconstruction error.
Metrics measure(Model& model, Objective& objective, const Dataset& data, uint64_t seed = 0);

}  // namespace harmonium
