#pragma once

#include "derive/parameter_copy.hpp"
#include "harmonium/training.hpp"
#include "model/modes.hpp"
#include "rows/visible_data.hpp"
#include "training/free_entries.hpp"

namespace harmonium::detail {

/// The covariance A⁻¹·B·A⁻ᵀ of an estimator that sets the mean of the rows' gradients g to zero, for one row.
/// B is the mean of gg′, and A the derivative of the mean of g. For whole rows that is the Hessian. A row
/// with holes has the mean of g over draws for those, and as the draws depend on the parameters, A loses
/// Cov(g, ∇F) over them: the information that is missing.
///
/// The model holds copies of its parameters in float64 while this lives.
class Sandwich {
 public:
  Sandwich(Model& model, Objective& objective, const Dataset& data, uint64_t seed);

  const FreeEntries& entries() const { return entries_; }

  struct Solution {
    Tensor factor;  ///< [quantities, any number]. Times its transpose, it is their covariance.
    Tensor offset;  ///< How far each quantity is from where the mean of g is zero.
    Tensor seen;    ///< [quantities, any number]: the part of each one's unit gradient that the loss can see.
  };
  /// For all coordinates, by dense matrices. It works in the directions that some row's loss can see, and
  /// there are as many of those as `factor` has columns. Refuses more than `most_directions`.
  Solution solve_all(double most_directions) const;
  /// For the one quantity with this gradient, by products with A alone.
  Solution solve_for(const Tensor& gradient) const;

 private:
  /// The mean of g.
  Tensor mean_gradient() const;
  /// B, [count, count].
  Tensor spread() const;
  /// `function` of each chunk of rows, which gets the number of its first.
  void for_chunks(const std::function<void(int64_t first, const Batch&)>& function) const;
  Tensor loss_of(int64_t first, const Batch& batch) const;
  /// The derivative of `function` of the parameters along x.
  Tensor slope_along(const Tensor& x, const std::function<Tensor()>& function) const;
  /// g·x of each row, with each draw for its holes as a row.
  Tensor row_slopes(const Tensor& x) const;
  /// The mean of such values over the draws of each of the data's rows.
  Tensor over_draws(const Tensor& values) const;
  /// Aᵀx
  Tensor transposed_times(const Tensor& x) const;

  Model& model_;
  Objective& objective_;
  uint64_t seed_;
  Differentiating enabled_;
  Evaluating evaluating_;
  ScopedParameterCopy precise_;
  FreeEntries entries_;
  Tensor weights_;  // Of the data's rows, with the sum 1.
  Tensor draws_;    // How many rows of `rows_` each stands for. They follow one another.
  Tensor owners_;   // The data's row for each of those.
  std::unique_ptr<VisibleData> rows_;
};

}  // namespace harmonium::detail
