#pragma once

#include "harmonium/questions.hpp"

namespace harmonium::detail {

/// A model and a file, and the way from the model's answers back to the file's cells.
struct Asking {
  explicit Asking(const Question& asked);
  /// Reading keeps text, and rows that are all holes.
  ReadOptions reading() const;
  /// Sets `table` and `cells`.
  void take(const Dataset& raw);

  /// Conditions on `cells`, some rows at a time, and returns how many were exact. `use` gets results on the
  /// CPU. Rows that do not mix are answered too, and noted in `mixing`.
  int64_t answer(int64_t draws, const std::function<void(const Conditioned&)>& use);
  /// Refuses if a row has not mixed, unless plain chains were asked for.
  void require_mixed() const;
  /// Raw rows for visible units, [rows, width].
  Tensor raw_draws(const Tensor& v);
  /// `rows` with the cells that `table` gave, where the model's rounding or bins have moved them.
  Tensor with_given_cells(const Tensor& rows) const;
  /// Whether a column is answered by one of its values, not by a mean.
  bool is_category(int64_t column) const;

  const Question& question;
  SavedModel saved;
  Generator generator;
  Dataset table;  ///< Raw, with the model's columns.
  Dataset cells;  ///< Preprocessed.
  RowMixing mixing;
};

/// The unit of a column of a file, as a block of one.
Block unit_of(const Layer& layer, int64_t column);
/// Raw rows for the units' means: the mean of each number, and the most probable of each category.
Tensor raw_estimates(const SavedModel& saved, const Tensor& mean);
/// A number or a word.
ResultTable::Cell cell_of(const Dataset& table, int64_t column, double value);

}  // namespace harmonium::detail
