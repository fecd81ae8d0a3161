#pragma once

#include "harmonium/preprocessing.hpp"

// The raw side of a model's preprocessing: which columns of a file it takes, and what they are called.
namespace harmonium::detail {

/// Null if there is none.
const Preprocessing::Step* find_step(const Preprocessing& preprocessing, const std::string& kind);

inline bool binarises(const Preprocessing& preprocessing) {
  return find_step(preprocessing, "threshold") != nullptr || find_step(preprocessing, "bernoulli") != nullptr;
}

/// How many earlier rows each row has for its context.
int64_t lags_of(const Preprocessing& preprocessing);
/// `given`, with what a file needs to be read as the training data were.
ReadOptions reading_for(const Preprocessing& preprocessing, ReadOptions given);

/// Makes a column the labels.
Dataset with_labels_from(const Dataset& data, int64_t column);
/// The labels alone, as a table of one column.
Dataset label_column(const Dataset& data);

/// The columns that the steps take, in their order. Where the model takes labels they are set too: from a
/// column, or to NaN. Data with altogether other names go by position.
Dataset chosen_columns(const Preprocessing& preprocessing, Dataset data);
/// The same with such labels as a last column, which is how `invert` gives rows back.
Dataset raw_table(const Preprocessing& preprocessing, const Dataset& data);
/// Rows from `invert`, with the names of their columns and the words of their categories.
Dataset named_rows(const Preprocessing& preprocessing, const Tensor& rows);

/// Pictures with their channels where the training pictures had them. Warns if they are on another scale.
Dataset like_training_pictures(const Preprocessing& preprocessing, Dataset data);

/// `Preprocessing::apply`. `in_place` lets it overwrite the data's values, to spare a copy.
Dataset apply_steps(const Preprocessing& preprocessing, const Dataset& data, uint64_t seed, bool in_place);

}  // namespace harmonium::detail
