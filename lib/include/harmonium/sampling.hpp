#pragma once

#include <string>

#include "harmonium/model.hpp"
#include "harmonium/sampler_options.hpp"

namespace harmonium {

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
