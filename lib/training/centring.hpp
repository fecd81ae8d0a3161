#pragma once

#include <functional>

#include "harmonium/training.hpp"

namespace harmonium::detail {

/// The centring trick, as a change of coordinates. With the data's mean μ,
/// −v′Wh − a′v − b′h = −(v − μ)′W(h − ½) − ã′v − b̃′h + a constant, for ã = a + ½W·1 and b̃ = b + W′μ.
class Centring {
 public:
  /// `names` are those of W, a and b. It does nothing unless `trainable` has them all, each as "model/NAME".
  Centring(const NamedTensors& trainable, const std::vector<std::string>& names, const Dataset& data);

  /// Calls `update` with the three parameters and their gradients in the centred coordinates.
  void around(const std::function<void()>& update) const;

 private:
  void shift_biases(double sign) const;

  Tensor weights_;
  Tensor visible_bias_;
  Tensor hidden_bias_;
  Tensor mean_;
};

}  // namespace harmonium::detail
