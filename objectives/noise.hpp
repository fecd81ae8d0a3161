#pragma once

#include <numbers>

#include "harmonium/model.hpp"

namespace harmonium::objectives {

/// A simple distribution fitted to one block of data: independent units if they are discrete, a Gaussian with
/// full covariance if they are real, and a log-normal if they are positive.
class Noise : public torch::nn::Module {
 public:
  Noise(const Block& block, const Batch& data) : block_(block) {
    const auto x = coordinates(data.values).to(torch::kDouble);
    const Batch rows{
        x, data.weights.defined() ? data.weights.to(torch::kDouble) / data.weights.mean() : Tensor()};
    auto mean = rows.mean(x);
    if (block.units.discrete()) {
      // Every state keeps some probability, as the estimator needs.
      mean = mean.unflatten(0, {block.units.count(), -1}) + 1.0 / static_cast<double>(x.size(0));
      mean = mean / mean.sum(1, true);
    } else {
      const auto centred = x - mean;
      const auto weighted = rows.weights.defined() ? centred * rows.weights.unsqueeze(1) : centred;
      auto covariance = weighted.t().mm(centred) / x.size(0);
      covariance.diagonal().add_(1e-4 * covariance.diagonal().mean() + 1e-12);
      factor_ = register_buffer("factor",
                                torch::linalg_cholesky(covariance).contiguous().to(data.values.options()));
    }
    mean_ = register_buffer("mean", mean.to(data.values.options()));
  }

  Tensor sample(int64_t rows, Generator& generator) const {
    if (block_.units.discrete()) {
      const auto codes = torch::multinomial(mean_, rows, /*replacement=*/true, generator).t();
      if (block_.units.states > 1)
        return torch::one_hot(codes, block_.units.states).flatten(1).to(mean_.dtype());
      return (is("spin") ? 2 * codes - 1 : codes).to(mean_.dtype());
    }
    const auto x =
        torch::addmm(mean_, torch::randn({rows, mean_.size(0)}, generator, mean_.options()), factor_.t());
    return is("positive") ? x.exp() : x;
  }

  /// Of this block's columns of a whole layer.
  Tensor log_density(const Tensor& v) const {
    const auto x = coordinates(v);
    if (block_.units.discrete()) return x.mv(mean_.log().flatten());
    const auto white = torch::linalg_solve_triangular(factor_.t(), x - mean_, /*upper=*/true, /*left=*/false);
    const auto gaussian =
        -0.5 * (white.square() + std::log(2 * std::numbers::pi)).sum(1) - factor_.diagonal().log().sum();
    return is("positive") ? gaussian - x.sum(1) : gaussian;
  }

 private:
  bool is(const char* support) const { return block_.units.support == support; }

  /// Discrete units as indicators of their states, and positive ones as logarithms.
  Tensor coordinates(const Tensor& v) const {
    const auto x = v.narrow(1, block_.offset, block_.units.width());
    if (is("binary") || is("spin")) return torch::stack({x < 1, x == 1}, 2).flatten(1).to(v.dtype());
    return is("positive") ? x.log() : x;
  }

  Block block_;
  Tensor mean_;
  Tensor factor_;  // Lower triangular, of the covariance.
};

}  // namespace harmonium::objectives
