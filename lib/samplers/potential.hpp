#pragma once

#include "derive/derivation.hpp"

namespace harmonium::detail {

/// −log p_β in coordinates x that cover the real line: v = exp(x) for positive units, and v = x for the rest.
/// `beta` is [rows, 1], or undefined for 1.
class Potential {
 public:
  explicit Potential(Derivation& derivation, Tensor beta = {})
      : derivation_(derivation), beta_(std::move(beta)) {
    const auto& model = derivation.model();
    for (const auto& block : model.visible_layer()) {
      if (block.units.support != "positive") continue;
      if (!positive_.defined())
        positive_ = torch::zeros({width(model.visible_layer())}, model.tensor_options().dtype(torch::kBool));
      positive_.narrow(0, block.offset, block.units.width()).fill_(true);
    }
  }

  /// Whether x is v.
  bool is_plain() const { return !positive_.defined(); }
  Tensor position(const Tensor& v) const {
    return positive_.defined() ? torch::where(positive_, v.log(), v) : v;
  }
  Tensor visible(const Tensor& x) const {
    return positive_.defined() ? torch::where(positive_, x.exp(), x) : x;
  }
  /// log dv/dx of each unit.
  Tensor log_stretch(const Tensor& x) const {
    return positive_.defined() ? x * positive_ : torch::zeros_like(x);
  }

  /// [rows, 1]
  Tensor value(const Tensor& x) const {
    const auto energy = scaled(derivation_.free_energy(visible(x)).unsqueeze(1));
    return positive_.defined() ? energy - log_stretch(x).sum(1, true) : energy;
  }

  Tensor force(const Tensor& x) const {
    const auto v = visible(x), score = scaled(derivation_.force(v));
    return positive_.defined() ? torch::where(positive_, score * v + 1, score) : score;
  }

 private:
  Tensor scaled(const Tensor& x) const { return beta_.defined() ? x * beta_ : x; }

  Derivation& derivation_;
  Tensor beta_;
  Tensor positive_;
};

}  // namespace harmonium::detail
