#pragma once

#include "harmonium/model_spec.hpp"
#include "harmonium/observer.hpp"
#include "harmonium/training.hpp"

// Training into a folder, as `harmonium train` does it.
namespace harmonium {

/// Everything that `harmonium train` takes.
struct RunSpec {
  ModelSpec model{};            ///< What is trained, and where.
  std::string objective{};      ///< Empty for the one that suits the model.
  Options objective_options{};  ///< Such as "k", the Gibbs steps of `cd`.
  DataSpec data{};              ///< What it is trained on.
  /// Its seed also draws the parameters and the splits. The run fills in `validation` and `initialise`.
  /// An empty `optimiser` leaves that to the model.
  TrainOptions training{.optimiser = ""};

  std::string out{};               ///< The run's folder.
  bool resume = false;             ///< Continue from its checkpoint, if it has one.
  bool overwrite = false;          ///< Replace the run that it holds.
  double checkpoint_seconds = 60;  ///< Between two checkpoints.
  int threads = 0;                 ///< 0 leaves LibTorch's number as it is.

  /// Makes the model a stack, whose layers are trained first, each on the codes of the one before. A layer's
  /// settings have the names of flags, such as "model", "objective" and "epochs", or are "model.NAME" and
  /// "objective.NAME". The other fields are then for fine-tuning the whole.
  std::vector<Options> layers{};

  /// A column, by name or number, whose −log p(target | rest) is added to the objective with this weight.
  std::string target{};
  double target_weight = -1;  ///< Negative for the model's default.

  /// Penalties, each "PARAMETER=STRENGTH". A strength is a number, "NUMBER*columns" or, for one of them,
  /// "auto".
  std::vector<std::string> l2{};
  std::vector<std::string> l1{};          ///< Given like `l2`.
  std::vector<std::string> group{};       ///< Given like `l2`.
  std::vector<std::string> keep_zeros{};  ///< Parameters.
  std::string select{};  ///< How "auto" is chosen: "ebic", "validation", or empty for the one that suits.

  /// The run's length where `training.epochs` is left open: about this many updates, in 10 to 1,000 epochs.
  int64_t steps = 0;
};

/// The mean log-likelihood of the validation rows, in nats, beside that of the trivial model.
struct HeldOut {
  int64_t rows = 0;            ///< That were measured.
  double log_likelihood = 0;   ///< Of the trained model.
  double trivial = 0;          ///< Of the trivial model, fitted to the training rows.
  std::string trivial_name{};  ///< Such as "a Gaussian" or "independent units".
  std::string method{};        ///< "exact", or "ais" for a short annealing.
  std::string space{};         ///< Such as "the raw data".
  bool bound = false;          ///< A lower bound, for sampled hidden units or rows with holes.
  bool reliable = true;        ///< Whether independent annealings agreed.
  double error = 0;            ///< The standard error of log Z.
  /// Whether training fell short of the trivial model, so that the run returned that one in its place.
  bool is_trivial = false;
};

/// How a run ended.
struct RunSummary {
  TrainSummary training;                          ///< Why it stopped, and its curves.
  int64_t steps = 0;                              ///< Updates of the parameters.
  bool finished = false;                          ///< If not, it was stopped and saved, and can be resumed.
  int signal = 0;                                 ///< That stopped it, if one did.
  std::filesystem::path model_file{};             ///< What `load_model` opens.
  std::vector<std::filesystem::path> pictures{};  ///< Of the filters.
  bool exact = true;                              ///< As `is_exact` says of the model.
  /// Nothing if there are no validation rows, or no likelihood can be had.
  std::optional<HeldOut> held_out{};
};

/// Seeds LibTorch's default generators. If training diverges, saves the last good model and throws an Error.
RunSummary train_run(const RunSpec& given, const Observer& observer = {});

/// A run's settings.json, by the names of the flags.
std::map<std::string, std::string> read_settings(const std::filesystem::path& folder);
/// A run's metrics.csv, by column. A gap is NaN.
std::map<std::string, std::vector<double>> read_curves(const std::filesystem::path& folder);

/// What the command line does to its process, for a `main` of your own: malloc keeps freed blocks, which
/// speeds up steps, threads keep to the cores allowed and soon sleep when idle, and a limit on file sizes
/// fails a write where it would kill.
void tune_process();

}  // namespace harmonium
