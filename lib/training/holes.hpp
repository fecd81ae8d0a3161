#pragma once

#include "harmonium/objective.hpp"
#include "rows/visible_data.hpp"

namespace harmonium::detail {

/// Stochastic EM: each row's missing cells are a Markov chain under the model, and the objective sees the row
/// as that chain has filled it. The true parameters are a fixed point if cells are missing at random.
class HoleChains {
 public:
  /// Whether training can do that.
  static bool suit(Model& model, const Objective& objective, const Dataset& data);

  /// Moves the chains of these rows.
  void advance(Model& model, VisibleData& data, const Tensor& rows, int64_t steps, Generator& generator);
  /// Moves those of all rows.
  void advance_all(Model& model, VisibleData& data, int64_t steps, Generator& generator);

  Tensor step_size;  ///< Undefined before the first move.
};

/// For multiple imputation: 1 for each whole row, and for each with holes `most`, or fewer in a large table.
Tensor copies_of_rows(const Dataset& data, int64_t most);
/// Each row that many times over, with its weight shared among the copies.
Dataset repeated_rows(const Dataset& data, const Tensor& copies);

/// The copies of each row in a fit on the whole data set.
constexpr int64_t copies_in_a_fit = 10;

/// Fills all holes afresh, with no regard to what they held.
void draw_holes(Model& model, VisibleData& data, Generator& generator);

/// Whether `TrainOptions::skip_missing` suits.
bool can_skip_missing(const Model& model, const Objective& objective);

}  // namespace harmonium::detail
