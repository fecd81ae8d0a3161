#pragma once

#include <memory>

#include "harmonium/model.hpp"

namespace harmonium {

/// A normalised distribution over a flat layer, such as the noise that an objective contrasts with data.
class Distribution {
 public:
  virtual ~Distribution() = default;

  /// Independent draws, [rows, width].
  virtual Tensor sample(int64_t rows, Generator& generator) const = 0;
  /// Of each row, [rows].
  virtual Tensor log_density(const Tensor& v) const = 0;
  /// The fitted values. An objective that registers them as buffers has them checkpointed.
  virtual NamedTensors state() const = 0;
};

/// Fits each block alone: independent units if they are discrete or counts, a Gaussian with full covariance
/// if they are real or in a region, a log-normal if they are positive, and the uniform one on other domains.
std::unique_ptr<Distribution> fit_distribution(const Layer& layer, const Batch& data);

/// Rows with noise of this level. A discrete unit is drawn anew, uniformly, with that probability, and so is
/// a count, up to the largest in its column. Real units get Gaussian noise of that deviation, and positive
/// units get it on their logarithms.
Tensor corrupt_rows(const Layer& layer, const Tensor& v, double level, Generator& generator);
/// The same with a level for each row, [rows, 1]. Both leave any columns past those of the layer as they are.
Tensor corrupt_rows(const Layer& layer, const Tensor& v, const Tensor& levels, Generator& generator);

}  // namespace harmonium
