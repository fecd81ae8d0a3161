#pragma once

#include "harmonium/conditioning.hpp"
#include "harmonium/measurements.hpp"
#include "harmonium/model_spec.hpp"
#include "harmonium/report.hpp"
#include "harmonium/training.hpp"

// Questions to a saved model about the rows of a file, in the file's own names and units.
namespace harmonium {

/// A saved model, and the rows to ask it about.
struct Question {
  ModelSpec model;                     ///< Usually just its `params`.
  DataSpec data;                       ///< The rows, raw.
  ConditioningOptions conditioning{};  ///< For rows that need chains, and the number of draws.
  uint64_t seed = 0;                   ///< Of the draws.
};

/// How the Markov chains of some rows have fared.
struct RowMixing {
  std::vector<int64_t> unmixed{};           ///< The rows, from 0, whose chains did not mix within the budget.
  double r_hat = 1;                         ///< The highest of any row.
  double effective_sample_size = INFINITY;  ///< The lowest of any row.
};

/// What `impute` did.
struct Imputation {
  int64_t rows = 0;        ///< Of the data.
  int64_t filled = 0;      ///< Cells.
  int64_t exact_rows = 0;  ///< That needed no Markov chain.
  RowMixing mixing{};      ///< Of the others.
};
/// Writes the data to a .csv or .npy file with each hole filled: a number with its conditional mean, and a
/// category with its most probable value. With `conditioning.draws`, writes that many copies filled by draws,
/// which carry the doubt about the parameters if the model is a `MixtureEnsemble`.
/// If some rows do not mix, a table gets a last column "mixed" that says which.
Imputation impute(const Question& question, const std::filesystem::path& out);
/// The same rows in memory, with the model's columns alone.
Dataset imputed_rows(const Question& question);

/// What `predict` found.
struct Prediction {
  ResultTable table;  ///< For each row, a category with all probabilities, or a number with an interval.
  /// Over the rows that hold the target: "rows", then "error" and "log_loss", or "rmse" and "coverage".
  Metrics scores;
  int64_t exact_rows = 0;         ///< That needed no Markov chain.
  RowMixing mixing{};             ///< Of the others.
  bool of_training_rows = false;  ///< Whether the file is the one that the model learned from.
};
/// The target, a column's name or number, given the rest of each row. Empty stands for a model's labels.
/// If some rows do not mix, the table gets a last column "mixed" that says which.
Prediction predict(const Question& question, const std::string& target, double level = 0.9);

/// `conditioning.draws` samples for each row in turn, which keep the cells that are not missing.
Dataset sample_given(const Question& question);
/// For a model that was trained with lags: the next rows of the series.
Dataset continue_series(const Question& question, int64_t rows);

/// Rows of the model's space, with one-hot units as codes, in the data's names and units. A table's cells are
/// values that their columns can take, and a binned number is drawn from inside its bin.
Dataset as_raw(const SavedModel& saved, const Tensor& rows, uint64_t seed = 0);
/// To a .npy file, or to a .csv file with a header and words.
void save_rows(const std::filesystem::path& file, const Dataset& rows);

}  // namespace harmonium
