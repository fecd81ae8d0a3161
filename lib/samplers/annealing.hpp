#pragma once

#include "samplers/annealing_path.hpp"

namespace harmonium::detail {

/// The weighted states that annealing ends in, for each row of a target.
struct Population {
  Tensor states;       ///< [rows, chains, width]
  Tensor log_weights;  ///< [rows, chains], in float64. The weights add up to an estimate of Z.
  Tensor log_z;        ///< [rows]
  Tensor error;        ///< The standard error of `log_z`.

  /// How many independent draws each row's states are worth.
  Tensor effective_size() const { return log_weights.softmax(1).square().sum(1).reciprocal(); }
};

/// Annealed importance sampling from two bases. A broad one finds mass that is spread over more modes than
/// can be listed. A mixture over the modes that a search has found reaches those that no chain would fall
/// into. Either can miss mass, but neither invents any. So each answers for the part of the space where it
/// finds more, and the parts are added.
class Annealer {
 public:
  /// The broad base is fitted to the states `typical`.
  Annealer(Target& target, AnnealingPath& path, const Tensor& typical, Generator& generator,
           std::function<void()> after_step);

  /// Searches for modes again, also from all that it has seen so far, and anneals `chains` from each base.
  /// Those from the modes are fewer and shorter if they added nothing last time.
  const Population& anneal(int64_t chains, int64_t temperatures);
  /// Fits the broad base to where the last chains ended, for a caller that has no data.
  void refit_broad_base();

  /// For one row: log Z by annealing back from the last population, with its standard error. It errs upwards.
  std::pair<double, double> anneal_back(int64_t chains, int64_t temperatures);
  /// For one row: the highest lower bound on log Z that any mode has given, less three standard errors.
  double lower_bound() const { return lower_bound_; }

 private:
  /// The chains of one base.
  struct Group {
    Tensor states;
    Tensor log_weights;  // Their mean exponential estimates Z.
    Tensor counted{};    // Whether each ended in the part of the space that its base answers for.
  };

  void search(double seconds);
  /// Draws from each mode, and the log of exp(−F)/q at each, [rows, components, draws].
  Tensor log_ratios(const Tensor& components, int64_t draws);
  Group walk(const Base& base, const Tensor& states, const Tensor& components, int64_t temperatures,
             bool back);
  Group from(const Base& base, int64_t chains, int64_t temperatures);
  void divide_the_space();

  Target& target_;
  AnnealingPath& path_;
  Generator& generator_;
  std::function<void()> after_step_;
  Tensor typical_;
  Base broad_;
  Base modes_{};
  Group from_broad_;
  Group from_modes_;
  Population population_;
  bool modes_help_ = true;
  double lower_bound_ = -INFINITY;
};

}  // namespace harmonium::detail
