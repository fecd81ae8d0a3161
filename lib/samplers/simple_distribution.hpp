#pragma once

#include "harmonium/distribution.hpp"

namespace harmonium::detail {

/// What `fit_distribution` returns, with what annealing needs besides.
class SimpleDistribution : public Distribution {
 public:
  SimpleDistribution(const Layer& layer, const Batch& data);

  Tensor sample(int64_t rows, Generator& generator) const override;
  Tensor log_density(const Tensor& v) const override;
  NamedTensors state() const override;

  /// The coefficients of discrete units and counts in log_density; 0 for the others. [1, width].
  Tensor field() const;
  /// ∇ log_density of continuous units; 0 for the others.
  Tensor score(const Tensor& v) const;
  /// Of continuous units: the least standard deviation of a coordinate given those before it.
  double least_deviation() const;

 private:
  struct Part {
    Units units;
    Tensor centre;  // The mean; for discrete units, the log-probabilities [units, states]; for counts, η.
    Tensor factor;  // Lower triangular, of the covariance.
  };

  static Tensor field(const Part& part);
  static Tensor whitened(const Part& part, const Tensor& x);

  Layer layer_;
  std::vector<Part> parts_;
};

}  // namespace harmonium::detail
