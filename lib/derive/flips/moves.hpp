#pragma once

#include "derive/flips/interpolation.hpp"
#include "derive/flips/pairwise.hpp"
#include "harmonium/units.hpp"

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
  /// Σₖ Φ(ηₖ + δ·slopes) − Φ(ηₖ). An undefined slope is zero. Local slopes give an undefined result where
  /// neither a kernel nor interpolation serves.
  Tensor log_normaliser(const MakeConditional& conditional, PairwiseFlips& pairwise,
                        const std::vector<Tensor>& natural, const std::vector<Tensor>& slopes,
                        const std::optional<LocalPattern>& pattern) const;
  /// The same for two-state hidden units whose η is offset + v·slope, with the slope's whole gradient from
  /// one kernel. It is undefined where the kernel does not serve.
  Tensor affine_log_normaliser(const MakeConditional& conditional, const Tensor& offset,
                               const Tensor& slope) const;

 private:
  Tensor chosen(const Tensor& all, int64_t axis) const {
    return columns_.defined() ? all.index_select(axis, columns_) : all;
  }
  /// The change over a whole flip, from a slope.
  Tensor spanned(const Tensor& slope) const { return span_ == 1 ? slope : slope * span_; }

  Tensor interpolated(const MakeConditional& conditional, const std::vector<Tensor>& natural, size_t moving,
                      const Tensor& steps) const;
  /// `steps` holds the chosen rows of each slope.
  Tensor one_by_one(const MakeConditional& conditional, const std::vector<Tensor>& natural,
                    const std::vector<Tensor>& steps) const;

  Tensor v_;
  Tensor columns_;
  int64_t states_;
  double span_;  // The distance between a two-state unit's values.
  Tensor x_;     // For two-state units, the sign of each flip; for one-hot units, the chosen columns of v.
};

}  // namespace harmonium::detail
