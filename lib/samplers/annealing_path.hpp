#pragma once

#include "samplers/target.hpp"

namespace harmonium::detail {

/// For each row of a target, a mixture Σₖ wₖ qₖ of distributions that can be drawn from and normalised.
struct Base {
  Tensor log_weights;         ///< [rows, components], in float64; −∞ for a component that a row lacks.
  Tensor centres;             ///< A state in each component, [rows, components, width].
  std::vector<Tensor> parts;  ///< The path's own description of the qₖ, each [rows, components, ...].
  /// The power p in β = 1 − (1 − t)ᵖ. A higher one crowds the steps towards the model.
  double crowding;
  Tensor step_size{};        ///< That suits HMC inside the components; undefined if no unit is continuous.
  bool over_levels = false;  ///< Whether it stands at the highest level of noise.

  int64_t size() const { return log_weights.size(1); }
};

/// Distributions that lead from a base at β = 0 to the target at β = 1, with chains that walk along them.
/// Each chain also carries a component k, and the density is (wₖ qₖ)^(1−β) exp(−βF). Its total is 1 at β = 0,
/// and Z times the number of components at β = 1. If w is right, each mode keeps its share of the mass all
/// the way, so no chain has to cross from one mode to another.
class AnnealingPath {
 public:
  virtual ~AnnealingPath() = default;

  /// One component with the spread of these states.
  virtual Base fitted(const Tensor& states) = 0;
  /// Climbs from each start, and keeps up to `most` distinct optima, the heaviest first. The weights are
  /// rough masses, and are not normalised.
  virtual Base optima(const Tensor& starts, int64_t most, Generator& generator) = 0;

  /// A state from each of these components, [rows, states].
  virtual Tensor sample(const Base& base, const Tensor& components, Generator& generator) = 0;
  /// log qₖ of the free units, [rows, states, components], by the base measure of counts.
  virtual Tensor log_densities(const Base& base, const Tensor& states) = 0;

  virtual void start(const Base& base, const Tensor& states, const Tensor& components) = 0;
  /// Returns the change in each chain's log density, [rows, chains], and then moves the chains at β = `to`.
  virtual Tensor step(double from, double to, Generator& generator) = 0;
  virtual Tensor states() const = 0;

  /// The number of steps that is enough for most trained models.
  virtual int64_t usual_temperatures() const = 0;
  /// Estimates for one chain, from the energy's operations.
  virtual double seconds_for_a_step() const = 0;
  virtual double seconds_for_a_climb() const = 0;
};

/// Block Gibbs on the joint energy, which keeps both conditionals in their families.
std::unique_ptr<AnnealingPath> make_gibbs_path(Target& target);
/// Single-site Gibbs and HMC on F.
std::unique_ptr<AnnealingPath> make_marginal_path(Target& target);

/// The one that suits. For an energy that was trained over levels of noise, the broad base's path leads down
/// those.
std::unique_ptr<AnnealingPath> make_annealing_path(Target& target);
bool anneals_over_levels(const Target& target);

}  // namespace harmonium::detail
