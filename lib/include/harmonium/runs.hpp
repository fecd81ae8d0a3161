#pragma once

#include "harmonium/model_spec.hpp"
#include "harmonium/observer.hpp"
#include "harmonium/training.hpp"

// Training into a folder, as `harmonium train` does it.
namespace harmonium {

struct RunSpec {
  ModelSpec model{};
  std::string objective{};  ///< Empty for the one that suits the model.
  Options objective_options{};
  DataSpec data{};
  /// Its seed also draws the parameters and the splits. The run fills in `validation` and `initialise`.
  TrainOptions training{};

  std::string out{};       ///< The run's folder.
  bool resume = false;     ///< Continue from its checkpoint, if it has one.
  bool overwrite = false;  ///< Replace the run that it holds.
  double checkpoint_seconds = 60;
  int threads = 0;  ///< 0 leaves LibTorch's number as it is.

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
  std::vector<std::string> l1{};
  std::vector<std::string> group{};
  std::vector<std::string> keep_zeros{};  ///< Parameters.
  std::string select{};  ///< How "auto" is chosen: "ebic", "validation", or empty for the one that suits.
};

/// The mean log-likelihood of the validation rows, in nats, beside that of the trivial model.
struct HeldOut {
  int64_t rows = 0;
  double log_likelihood = 0;
  double trivial = 0;
  std::string trivial_name{};  ///< Such as "a Gaussian" or "independent units".
  std::string method{};        ///< "exact", or "ais" for a short annealing.
  std::string space{};         ///< Such as "the raw data".
  bool bound = false;          ///< A lower bound, for sampled hidden units or rows with holes.
  bool reliable = true;        ///< Whether the annealed chains agreed.
};

struct RunSummary {
  TrainSummary training;
  int64_t steps = 0;
  bool finished = false;  ///< If not, it was stopped and saved, and can be resumed.
  int signal = 0;         ///< That stopped it, if one did.
  std::filesystem::path model_file{};
  std::vector<std::filesystem::path> pictures{};  ///< Of the filters.
  bool exact = true;                              ///< As `is_exact` says of the model.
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
