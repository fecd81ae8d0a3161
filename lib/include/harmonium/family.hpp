#pragma once

#include <memory>
#include <string>
#include <vector>

#include "harmonium/core.hpp"

namespace harmonium {

/// Independent units x with density ∝ μ(x)·exp(Σₛ ηₛ·Tₛ(x)): one block, given the other layer.
class Conditional {
 public:
  virtual ~Conditional() = default;

  /// E[x], [rows, width].
  virtual Tensor mean() const { return expected_statistic(0); }
  /// One draw for each row, [rows, width].
  virtual Tensor sample(Generator& generator) const = 0;
  /// Φ(η) = log ∫ μ(x)·exp(η·T(x)) dx of each unit, [rows, units].
  virtual Tensor log_normaliser() const = 0;
  /// E[Tₛ(x)], [rows, width].
  virtual Tensor expected_statistic(int64_t s) const = 0;
  /// Cov[Tᵢ, Tⱼ] of each unit for i ≤ j, broadcastable to [rows, units]. For one-hot units, i and j are
  /// states.
  virtual Tensor covariance(int64_t i, int64_t j) const = 0;
};

/// An exponential family on one support. The library tries each registered family of a block's support
/// against the energy, and keeps the first that fits.
class Family {
 public:
  virtual ~Family() = default;

  /// As `explain` prints it, such as "Gamma".
  virtual std::string name() const = 0;
  /// As in `Units`, such as "positive".
  virtual std::string support() const = 0;
  /// Tₛ(x), elementwise. The first statistic is x itself.
  virtual std::vector<Tensor> statistics(const Tensor& x) const { return {x}; }
  /// One value of x for each statistic. η is solved from ∂E/∂x at these, so the matrix of Tₛ′ there should
  /// be close to diagonal or triangular.
  virtual std::vector<double> probe_points() const { return {1}; }

  /// `natural[0]` is [rows, width]; the others may be [1, width]. Throws an Error that gives the reason if
  /// the density cannot be normalised.
  virtual std::unique_ptr<Conditional> conditional(const std::vector<Tensor>& natural,
                                                   int64_t states) const = 0;

  /// log μ(x), elementwise, such as −log x! for Poisson units; undefined where μ is 1. The support carries
  /// the base measure, and the energy leaves it out: p(v,h) ∝ μ(v)·μ(h)·exp(−E).
  virtual Tensor log_base_measure(const Tensor& /*x*/) const { return {}; }
};

/// Returns true, so that it can initialise a variable at namespace scope.
bool register_family(std::shared_ptr<const Family> family);

}  // namespace harmonium
