#pragma once

#include "harmonium/preprocessing.hpp"

namespace harmonium {

/// Where data come from and how they are prepared. Each field is the flag of the same name.
struct DataSpec {
  std::string source;     ///< As for `load_data`; the flag is --data.
  ReadOptions reading{};  ///< How each source is read.
  /// If it asks for nothing, a named set gets the steps that suit the model, unless `preprocessing_given`.
  PreprocessingOptions preprocessing{};
  bool preprocessing_given = false;  ///< Take `preprocessing` as it is, even if it asks for nothing.
  bool preprocessed = false;         ///< The data have had the model's saved steps, or the named set's.

  /// A source, a fraction of `source` to hold out, "none", or empty for a named set's own split.
  std::string validation{};
  std::string validation_labels{};   ///< Given like `reading.labels`.
  std::string validation_weights{};  ///< Given like `reading.weights`.
  std::string test{};                ///< Given like `validation`.
  std::string test_labels{};         ///< Given like `reading.labels`.

  std::vector<std::string> kinds{};  ///< Such as "COLUMN=category", in place of what is found.
  int64_t bins = 0;  ///< Of a number, for a model that bins them; 0 for 8 to 64, by the number of rows.
  /// "yes" leaves the training rows of .npy files on disk, and "no" loads them. If it is empty, a run streams
  /// those that are large.
  std::string stream{};
};

/// A part that there is none of has no rows.
struct Splits {
  Dataset training;      ///< Fits the parameters.
  Dataset validation{};  ///< Chooses among settings.
  Dataset test{};        ///< Is only measured.
};

/// The raw data. `seed` draws the fractions.
Splits read_splits(const DataSpec& spec, uint64_t seed = 0);

/// Each part after the steps, with noise of its own.
Splits preprocessed(const Preprocessing& preprocessing, Splits raw, uint64_t seed = 0);

}  // namespace harmonium
