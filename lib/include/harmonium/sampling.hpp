#pragma once

#include <optional>
#include <string>
#include <utility>

#include "harmonium/model.hpp"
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

/// The whole state of a set of Markov chains.
struct Chains {
  Tensor v;             ///< [chains, visible width]
  Tensor step_size{};   ///< A scalar; undefined to start afresh.
  Tensor replicas{};    ///< The hotter copies, [(temperatures − 1)·chains, width]; undefined to start afresh.
  Tensor acceptance{};  ///< The mean acceptance probability of the last "hmc" or "mala" step.
  /// Where hidden units are sampled and not summed out, they are part of the state: [temperatures·chains,
  /// hidden width]. Undefined to draw them afresh.
  Tensor hidden{};
  /// Booleans like `v`: the units that each chain keeps as they are. Context is always kept.
  Tensor held{};
};

/// Chains after `steps` more transitions that leave p(v) unchanged, as all but "langevin" do.
Chains advance(Model& model, Chains chains, int64_t steps, Generator& generator,
               const SamplerOptions& options = {});

/// Chains spread widely over the visible units' support, for when there are no data to start from. They are
/// uniform over the sampler's `clamp`, if it has one.
Chains start_chains(Model& model, int64_t count, Generator& generator, const SamplerOptions& options = {});

/// The method that `options` leads to. Refuses one that does not suit the model.
std::string sampler_method(Model& model, const SamplerOptions& options = {});

}  // namespace harmonium
