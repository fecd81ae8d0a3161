#pragma once

#include "derive/derivation.hpp"

namespace harmonium::detail {

/// The rows that have free units, in groups that have the same ones.
std::vector<Index> rows_by_pattern(const Tensor& v);

/// The ways to condition rows without a chain. In `v`, NaN marks whole units that are free.
class ExactConditioning {
 public:
  ExactConditioning(Model& model, int64_t draws, Generator& generator);

  /// Each gives [1 + draws, rows, width], with the mean first, or an undefined tensor if it does not apply.
  /// These two take any rows. They sum over the components of a mixture, or the states of any hidden units.
  Tensor as_mixture(const Tensor& v, std::optional<uint64_t> first_member);
  Tensor through_hidden_states(const Tensor& v);
  /// For rows in which the same units are free.
  Tensor of_one_pattern(const Tensor& v);
  /// For such rows: log Σ exp(−F) over the free units, [rows], if those can be enumerated.
  Tensor log_masses(const Tensor& v);

 private:
  struct FreeUnits {
    Layer layer;
    Tensor columns;
    Tensor states;  // All of them, or undefined if they are too many.
  };
  FreeUnits free_units(const Tensor& v) const;
  /// Joins, along their second axis, what `use` makes of some rows and of −F at each of their states.
  Tensor by_enumeration(const Tensor& v, const FreeUnits& free,
                        const std::function<Tensor(const Tensor&, const Tensor&)>& use);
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
