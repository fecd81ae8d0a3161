#pragma once

#include <optional>

#include "harmonium/training.hpp"

namespace harmonium::detail {

/// Keeps the model that does best on the validation rows. It reads only the history, so it has no state to
/// checkpoint.
struct EarlyStopping {
  std::string metric = "validation_loss";  ///< Lower is better.
  /// Measures `metric` of the model as it is after `step`, where the objective does not; NaN if that fails.
  std::function<double(int64_t step)> measure{};
  bool stops = true;
  /// A later model is kept even if it is worse than the best by this much. The weights of modes go on
  /// settling long after a few rows can tell.
  double slack = 0;

  /// A measure may cost hundreds of steps, so it is taken each time that the run has grown by a quarter.
  static bool is_due(const std::vector<EpochReport>& history, int64_t step);
  bool improves(const EpochReport& report, const std::vector<EpochReport>& history, int64_t kept) const;
  /// Once the run has gone on for as long again as it took to reach its best, and for 1,000 steps at least.
  bool gives_up(const EpochReport& report, const EpochReport& best) const;
};

}  // namespace harmonium::detail
