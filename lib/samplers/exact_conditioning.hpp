#pragma once

#include "derive/derivation.hpp"

namespace harmonium::detail {

/// The ways to condition rows without a chain. In `v`, NaN marks whole units that are free.
class ExactConditioning {
 public:
  ExactConditioning(Model& model, int64_t draws, Generator& generator);

  /// Each gives [1 + draws, rows, width], with the mean first, or an undefined tensor if it does not apply.
  /// This one sums over the states of the hidden units, and takes any rows.
  Tensor through_hidden_states(const Tensor& v);
  /// For rows in which the same units are free.
  Tensor of_one_pattern(const Tensor& v);

 private:
  Tensor by_enumeration(const Tensor& v, const Layer& free, const Tensor& columns);
  Tensor as_gaussian(const Tensor& v, const Tensor& columns);
  bool is_gaussian();
  /// [draws, rows] from [rows, states].
  Tensor choices(const Tensor& probabilities);

  Model& model_;
  Derivation derivation_;
  int64_t draws_;
  Generator& generator_;
  std::optional<Tensor> precision_;  // undefined unless F is quadratic
};

}  // namespace harmonium::detail
