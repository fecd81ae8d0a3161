#pragma once

#include "harmonium/evaluation.hpp"

// Whether a model fits held-out rows, from its score and its flips alone.
namespace harmonium {

/// How `assess` works.
struct AssessmentOptions {
  /// Whether to compare the weights of separated modes with those of annealed samples. No test of the score
  /// can see them.
  bool weigh_modes = true;
  uint64_t seed = 0;  ///< Of the bootstrap, of the draws for holes and hidden units, and of the annealing.
};

/// What `assess` found. Columns are those of a file, counted from 0.
struct Assessment {
  /// The misfit in one column, given the others, or between two.
  struct Misfit {
    int64_t column = 0;  ///< The first.
    int64_t other = -1;  ///< The second of a pair.
    /// In standard errors. For a pair of numbers or bits, it is positive if they go together more than the
    /// model says.
    double z = 0;
    double p_value = 1;  ///< It allows for the search over all columns, or over all pairs.
  };

  double p_value = 1;  ///< Of all the tests together: the chance of so much misfit if the model is true.
  /// That of each one that applies: "columns", "pairs", "kernel" and "modes".
  std::map<std::string, double> tests{};
  std::vector<Misfit> columns{};  ///< All of them, the worst first.
  std::vector<Misfit> pairs{};    ///< The worst 50, in order.
  Tensor rows{};                  ///< The mean square of each row's residuals, which is about 1 on average.
  /// The share of the data, and that of the model, in each separated cluster, [clusters, 2]. Undefined if
  /// there is only one.
  Tensor modes{};
  std::string warning{};  ///< What could not be tested; empty if all could.
};

/// Stein tests of the hypothesis that the rows are independent draws from the model. Refuses the rows that
/// the model is known to have been trained on, since it fits those too well.
Assessment assess(Model& model, const Dataset& data, const AssessmentOptions& options = {});

}  // namespace harmonium
