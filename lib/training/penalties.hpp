#pragma once

#include "harmonium/training.hpp"

namespace harmonium::detail {

/// All penalties on one parameter, with strengths for the mean loss.
struct Shrinkage {
  double l2 = 0;
  double l1 = 0;
  double group = 0;
  std::vector<int64_t> group_axes{};
  Tensor free{};  ///< 0 where an entry must stay zero; undefined if none must.

  bool makes_zeros() const { return l1 > 0 || group > 0 || free.defined(); }
  double value(const Tensor& x) const;
  /// The proximal map of the parts that make zeros, in place. `steps` must be equal within each group.
  void shrink(const Tensor& x, const Tensor& steps) const;
  /// The shortest subgradient, from the gradient of the smooth parts. It is zero at a minimum.
  Tensor steepest(const Tensor& x, Tensor gradient) const;
  /// Sets to zero what a move from `before` has carried through zero, or has taken out of it uphill.
  void stop_at_zeros(const Tensor& x, const Tensor& before, const Tensor& steepest_before) const;
  Tensor group_norms(const Tensor& x) const { return x.square().sum(group_axes, true).sqrt(); }
};

/// By the names in `trainable`, which begin with "model/".
using Shrinkages = std::map<std::string, Shrinkage>;
Shrinkages shrinkages_of(Model& model, const NamedTensors& trainable, const std::vector<Penalty>& penalties,
                         const Dataset& data);

/// The number of rows, or the sum of their weights.
double total_weight(const Dataset& data);

}  // namespace harmonium::detail
