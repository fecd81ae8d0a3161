#pragma once

#include "harmonium/model.hpp"

namespace harmonium {

/// The groups of some rows that have no rows between them. Local objectives, such as `sm` and `pl`, cannot
/// see their weights.
class Clusters {
 public:
  /// Reads the columns of `layer` in up to 2,000 of the rows. A group of under 16 rows joins the nearest.
  Clusters(Layer layer, const Batch& data);

  /// At least 1.
  int64_t count() const { return weights_.size(0); }
  /// The share of the data in each, from the heaviest down. In float64, on the CPU.
  const Tensor& weights() const { return weights_; }
  /// The mean of each, with discrete units in their commonest state, [clusters, width of the layer].
  const Tensor& centres() const { return centres_; }
  /// The cluster of the data's row that lies nearest to each of these, [rows], on the CPU.
  Tensor of(const Tensor& v) const;

 private:
  Tensor placed(const Tensor& v) const;

  Layer layer_;
  Tensor metric_;  // Undefined for the identity.
  Tensor points_;
  Tensor labels_;
  Tensor weights_;
  Tensor centres_;
};

}  // namespace harmonium
