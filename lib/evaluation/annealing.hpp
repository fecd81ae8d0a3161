#pragma once

#include "derive/derivation.hpp"

namespace harmonium::detail {

/// Distributions ∝ exp(−F_β) that lead from a normalised base at β = 0 to the model at β = 1, with a set of
/// chains that walks along them. Use it without gradients.
class AnnealingPath {
 public:
  virtual ~AnnealingPath() = default;

  virtual Tensor sample_base(int64_t count, Generator& generator) const = 0;
  virtual void start(const Tensor& v) = 0;
  /// Returns F_from − F_to of each chain, and then moves the chains at β = `to`.
  virtual Tensor step(double from, double to, Generator& generator) = 0;
  virtual int64_t default_temperatures() const = 0;
  /// The power p in β = 1 − (1 − t)ᵖ. A higher one crowds the steps towards the model, where chains mix
  /// worst.
  virtual double crowding() const = 0;
};

/// Whether the moves are block Gibbs, of which a step costs a tenth of the others'.
bool anneals_by_blocks(Derivation& derivation);

/// The base is fitted to `data`. Moves are HMC where all units are real or positive, and otherwise block
/// Gibbs or single-site.
std::unique_ptr<AnnealingPath> make_annealing_path(Derivation& derivation, const Batch& data);

}  // namespace harmonium::detail
