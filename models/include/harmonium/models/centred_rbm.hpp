#pragma once

#include "harmonium/models/rbm.hpp"

namespace harmonium::models {

/// The centring trick: E = −(v − μ)′W(h − ½) − a′v − b′h, where μ is the data's mean. These are the RBM's
/// distributions, but a step in W no longer acts as a large step in the biases.
struct CentredRbm : Rbm {
  Tensor centre;  ///< μ, [columns]

  /// Reads "hidden".
  explicit CentredRbm(const Options& o)
      : Rbm(o), centre(register_buffer("centre", torch::full({o.columns()}, 0.5))) {}

  Tensor energy(const Tensor& v, const Hidden& h) override {
    return -((v - centre).matmul(W) * (h["h"] - 0.5)).sum(1) - h["h"].matmul(hidden_bias) -
           v.matmul(visible_bias);
  }

  void initialise(const Batch& data) override {
    Rbm::initialise(data);
    centre.copy_(data.mean(data.values));
  }

  TrainingDefaults training_defaults(const DataSize& data) const override {
    auto defaults = Rbm::training_defaults(data);
    defaults.centred = defaults.rivals.front().centred = {};  // The energy itself is.
    return defaults;
  }
};

}  // namespace harmonium::models
