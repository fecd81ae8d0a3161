#pragma once

#include "derive/derivation.hpp"
#include "model/layer.hpp"

namespace harmonium::detail {

/// −log p_β in the coordinates x of the units' charts, which cover the real line. `beta` is [rows, 1], or
/// undefined for 1.
class Potential {
 public:
  explicit Potential(Derivation& derivation, Tensor beta = {})
      : derivation_(derivation),
        layer_(derivation.model().visible_layer()),
        plain_(!any_units(layer_, has_chart)),
        beta_(std::move(beta)) {}

  /// Whether x is v.
  bool is_plain() const { return plain_; }
  Tensor position(const Tensor& v) const { return plain_ ? v : map_blocks(layer_, v, to_line); }
  Tensor visible(const Tensor& x) const { return plain_ ? x : map_blocks(layer_, x, from_line); }
  /// log dv/dx of each unit.
  Tensor log_stretch(const Tensor& x) const { return map_blocks(layer_, x, log_slope); }

  /// [rows, 1]
  Tensor value(const Tensor& x) const {
    const auto energy = scaled(derivation_.free_energy(visible(x)).unsqueeze(1));
    return plain_ ? energy : energy - log_stretch(x).sum(1, true);
  }
  Tensor force(const Tensor& x) const {
    auto score = scaled(derivation_.force(visible(x)));
    if (plain_) return score;
    auto blocks = split_blocks(layer_, score);
    for (size_t i = 0; const auto& own : split_blocks(layer_, x)) {
      if (const auto* chart = support_of(layer_[i].units).chart) blocks[i] = chart->score(own, blocks[i]);
      ++i;
    }
    return join_blocks(blocks);
  }

 private:
  Tensor scaled(const Tensor& x) const { return beta_.defined() ? x * beta_ : x; }

  Derivation& derivation_;
  const Layer& layer_;
  bool plain_;
  Tensor beta_;
};

}  // namespace harmonium::detail
