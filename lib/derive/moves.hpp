#pragma once

#include "derive/natural.hpp"

namespace harmonium::detail {

/// The changes δ to discrete rows that alter one unit each, one for each chosen column. Each function gives
/// the resulting change in some quantity, [rows, chosen columns].
class Moves {
 public:
  /// `columns` lists whole units; undefined for all.
  Moves(const Tensor& v, const Units& units, Tensor columns);

  /// δ·gradient, for a gradient of [rows or 1, width].
  Tensor linear(const Tensor& gradient) const;
  /// δ′Qδ, from each unit's own block of Q, stacked: [width, states].
  Tensor quadratic(const Tensor& blocks) const;
  /// Σₖ Φ(ηₖ + δ·slopes) − Φ(ηₖ). An undefined slope is zero.
  Tensor log_normaliser(const Block& block, const Fit& fit, const std::vector<Tensor>& natural,
                        const std::vector<Tensor>& slopes) const;

 private:
  Tensor chosen(const Tensor& all, int64_t axis) const {
    return columns_.defined() ? all.index_select(axis, columns_) : all;
  }

  Tensor columns_;
  int64_t states_;
  double span_;  // The distance between a two-state unit's values.
  Tensor x_;     // For two-state units, the sign of each flip; for one-hot units, the chosen columns of v.
};

}  // namespace harmonium::detail
