#pragma once

#include "harmonium/sampling.hpp"

namespace harmonium::detail {

/// Of the unit that mixes worst.
struct Mixing {
  double r_hat = NAN;                  ///< Split R-hat: 1 once the chains agree; NaN if they were too short.
  double effective_sample_size = NAN;  ///< Of the recorded states of all chains.
  int64_t unit = 0;                    ///< Its place in v.
};

/// The first two moments of each chain's units, over the two halves of a record.
class MixingRecord {
 public:
  explicit MixingRecord(int64_t states_per_half) : half_(states_per_half) {}

  void add(const Tensor& v);
  /// `join` may add other chains' moments along axis 1.
  Mixing result(const std::function<Tensor(const Tensor&)>& join = {}) const;

 private:
  int64_t half_;
  int64_t seen_ = 0;
  Tensor origin_;  // Each chain's first state, about which the sums are taken.
  Tensor sums_;    // [half × power, chains, width]
};

/// Moves the chains in 50 parts, of which the last 24 are recorded. Step sizes adapt in the first half only.
MixingRecord run_and_record(Model& model, Chains& chains, int64_t steps, Generator& generator,
                            SamplerOptions sampler, const std::function<void(double)>& on_progress = {});

/// `sampler`, with the temperatures under which a few pilot chains mix best; with one, if that is enough. A
/// ladder gets no more than `most_levels`.
SamplerOptions tempered_as_needed(Model& model, const SamplerOptions& sampler, int64_t most_levels,
                                  uint64_t seed);

}  // namespace harmonium::detail
