#pragma once

#include <optional>
#include <string>
#include <utility>

#include "harmonium/options.hpp"

namespace harmonium {

/// Which Markov chain to run.
struct SamplerOptions {
  /// "gibbs" (block), "single-site", "hmc", "mala", "mixed" for single-site and HMC in turn, or "auto" for
  /// the first of these that suits the model. "gwg" is Gibbs with gradients, for discrete units of one kind.
  /// "langevin" makes no Metropolis test, so it is never chosen for you: its chains are biased.
  std::string method = "auto";
  int64_t leapfrog_steps = 20;  ///< In each trajectory of "hmc".
  /// Tune the step size of "hmc" and "mala" while moving. Switch it off for draws that must be exact.
  bool adapt = true;
  /// More than 1 runs parallel tempering, on inverse temperatures spaced geometrically from 1 to
  /// `least_beta`.
  int64_t temperatures = 1;
  double least_beta = 0.05;  ///< The inverse temperature of the hottest replica.

  /// A step of "langevin" is v ← clamp(v − step_size·∇F + noise·ε), with standard normal ε.
  double step_size = 0.01;
  /// Nothing for √(2·step_size), under which the chains tend to p(v) as the step shrinks.
  std::optional<double> noise{};
  std::optional<std::pair<double, double>> clamp{};  ///< The lowest and the highest value of a unit.

  /// From the options of an objective: "sampler", "leapfrog", and the names of the other fields.
  static SamplerOptions from(const Options& options);
};

}  // namespace harmonium
