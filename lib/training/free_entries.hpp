#pragma once

#include "harmonium/model.hpp"

namespace harmonium::detail {

/// The tensors end to end, in float64 on the CPU.
Tensor flattened(std::vector<Tensor> tensors);
/// The reverse: views of `flat` with the names and shapes of `like`.
NamedTensors unflattened(const Tensor& flat, const NamedTensors& like);

/// The model's trainable entries as one vector in float64 on the CPU. The two entries of a pair that the
/// energy couples symmetrically share one coordinate, which moves each by 1/√2.
class FreeEntries {
 public:
  FreeEntries(Model& model, bool zeros_are_fixed);

  int64_t count() const { return count_; }
  /// Of a scalar, by the coordinates.
  Tensor gradient_of(const Tensor& value) const;
  /// The same from its gradients by the parameters. Those that are not named are zero.
  Tensor gradient_of(const NamedTensors& gradients) const;
  /// Sets the parameters to their first values plus this move.
  void move_by(const Tensor& move) const;
  /// The variance of each entry, from those of the coordinates.
  NamedTensors variances_of_entries(const Tensor& variances) const;

 private:
  Tensor reduced(std::vector<Tensor> gradients) const;
  NamedTensors named(const Tensor& all) const { return unflattened(all, parameters_); }

  NamedTensors parameters_;
  Tensor centre_;       // All entries.
  Tensor entries_;      // The free ones, by their place in `centre_`.
  Tensor coordinates_;  // Of each free one.
  Tensor shares_;       // Of its coordinate's move.
  int64_t count_ = 0;
};

}  // namespace harmonium::detail
