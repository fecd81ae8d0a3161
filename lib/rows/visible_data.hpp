#pragma once

#include "harmonium/data.hpp"

namespace harmonium::detail {

/// A table that has been checked against a model's visible units, and hands out batches of them.
class VisibleData {
 public:
  /// With `allow_holes`, a cell that is NaN starts as a random one of its column's other cells.
  VisibleData(const Model& model, const Dataset& data, bool allow_holes = false);

  /// Other rows for the same units. It does not touch the model, so any thread may call it.
  VisibleData with_rows(const Dataset& data) const;
  /// For one-hot units: each hole becomes a unit with no state on.
  VisibleData with_blank_holes() const;

  /// A copy on the model's device. Empty if it has holes, or would take more than `bytes` there.
  std::optional<VisibleData> on_device(int64_t bytes) const;

  int64_t rows() const { return values_.size(0); }
  Batch batch(const Tensor& row_indices) const;
  Batch batch(int64_t first, int64_t count) const { return batch(torch::arange(first, first + count)); }
  /// Up to `count` random rows, drawn by weight if there are weights.
  VisibleData sample(int64_t count, Generator generator) const;
  /// `count` rows, drawn by weight and with replacement.
  Tensor draw(int64_t count, Generator& generator) const {
    return batch(draw_indices(count, generator)).values;
  }

  /// Those of the rows that have holes.
  Tensor with_holes(const Tensor& row_indices) const;
  /// Booleans like a batch's values: which were not missing.
  Tensor observed(const Tensor& row_indices) const;
  /// A batch's values, with NaN in the units whose cells are missing.
  Tensor with_free_units(const Tensor& row_indices) const {
    return torch::where(observed(row_indices), batch(row_indices).values, NAN);
  }
  /// Sets the holes of these rows from visible units.
  void fill(const Tensor& row_indices, const Tensor& v);
  /// What all holes hold now; undefined if there are none.
  Tensor filling() const { return holes_.defined() ? values_.masked_select(holes_) : Tensor(); }
  void set_filling(const Tensor& values) { values_.masked_scatter_(holes_, values); }

 private:
  void take(const Dataset& data);
  Tensor draw_indices(int64_t count, Generator& generator) const;

  Layer layer_;
  torch::TensorOptions options_;
  bool takes_means_;
  bool allow_holes_;
  Tensor values_;
  Tensor weights_;
  Tensor holes_;  // Like `values_`, which is then a copy; undefined if there are none.
};

/// Rows as visible units, with NaN in the units whose cells are missing.
Tensor with_free_units(const Model& model, const Dataset& data);

/// The number of columns that a layer takes in a file, where a one-hot unit is one code.
int64_t file_columns(const Layer& layer);
/// Visible units as they are written in files.
Tensor to_file_columns(const Layer& layer, const Tensor& v);

/// Warns of constant columns and extreme scales, which continuous units learn badly. A run that is `tuned`,
/// with a learning rate of its own, is allowed a larger scale.
void warn_of_awkward_data(const Model& model, const Dataset& data, bool tuned);

}  // namespace harmonium::detail
