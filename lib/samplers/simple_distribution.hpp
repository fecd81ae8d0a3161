#pragma once

#include "harmonium/model.hpp"

namespace harmonium::detail {

/// A normalised distribution fitted to data, with independent blocks: independent units if they are discrete,
/// a Gaussian with full covariance if they are real, and a log-normal if they are positive.
class SimpleDistribution {
 public:
  SimpleDistribution(const Layer& layer, const Batch& data);

  Tensor sample(int64_t rows, Generator& generator) const;
  Tensor log_density(const Tensor& v) const;

  /// For a discrete layer: log_density(v) = v·field + a constant. [1, width].
  Tensor field() const;
  /// For a continuous layer: ∇ log_density.
  Tensor score(const Tensor& v) const;
  /// For a continuous layer: the least standard deviation of a coordinate given those before it.
  double least_deviation() const;

  /// The fitted values, which an owner may checkpoint and overwrite in place.
  NamedTensors state() const;

 private:
  struct Part {
    Units units;
    Tensor centre;  // The mean; for discrete units, the log-probabilities [units, states].
    Tensor factor;  // Lower triangular, of the covariance.
  };

  static Tensor field(const Part& part);
  static Tensor whitened(const Part& part, const Tensor& x);

  Layer layer_;
  std::vector<Part> parts_;
};

}  // namespace harmonium::detail
