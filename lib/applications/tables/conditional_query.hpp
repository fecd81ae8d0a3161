#pragma once

#include "harmonium/questions.hpp"

namespace harmonium::detail {

/// A model and a file, and the way from the model's answers back to the file's cells.
struct ConditionalQuery {
  explicit ConditionalQuery(const Question& asked);
  /// Reading keeps text, and rows that are all holes.
  ReadOptions reading() const;
  /// Sets `table` and `cells`.
  void take(const Dataset& raw);

  /// Conditions on `cells`, some rows at a time, and returns how many were exact. `use` gets the results, on
  /// the CPU, and those rows of `cells`. Rows that do not mix are answered too, and noted in `mixing`.
  int64_t answer(int64_t draws, const std::function<void(const Conditioned&, const Tensor& given)>& use);
  /// Refuses if a row has not mixed, unless plain chains were asked for.
  void require_mixed() const;
  /// An answer's estimates as raw rows, not yet rounded: a number's mean, and a category's most probable
  /// value.
  Tensor raw_means(const Conditioned& answer, const Tensor& given);
  /// Its draws as raw rows, [draws, rows, columns], with every cell filled.
  Tensor raw_draws(const Conditioned& answer, const Tensor& given);
  /// Versions of all the rows, [versions, rows, columns], one below the other and as a file would hold them.
  /// The cells that `table` gave are as they were, whatever the model's rounding or pooling made of them.
  Dataset with_given_cells(const Tensor& versions) const;
  /// Whether a column is answered by one of its values, not by a mean.
  bool is_category(int64_t column) const;

  const Question& question;
  SavedModel saved;
  Generator generator;
  Dataset table;  ///< Raw, with the model's columns.
  Dataset cells;  ///< Preprocessed.
  RowMixing mixing;
};

/// Raw rows for the units' means: the mean of each number, and the most probable of each category. `given`
/// are the preprocessed cells that they were conditioned on, or undefined.
Tensor raw_estimates(const SavedModel& saved, const Tensor& mean, const Tensor& given = {});
/// Raw rows for drawn ones of the model's columns. A category that was drawn in a state with no value of its
/// own is drawn again, by `mean` if that is defined.
Tensor raw_cells(const SavedModel& saved, const Tensor& rows, const Tensor& given, const Tensor& mean,
                 Generator& generator);
/// Raw rows with values that their columns can take, and with no value where a category allows none.
Tensor possible_rows(const Preprocessing& preprocessing, const Tensor& rows);
/// A number, or its text where it is a word, a date or a price.
ResultTable::Cell cell_of(const Dataset& table, int64_t column, double value);

}  // namespace harmonium::detail
