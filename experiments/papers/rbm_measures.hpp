#pragma once

#include "study.hpp"

// What Marlin's tables need of trained RBMs besides a sweep's own measures. `raw` is the runs' data.
namespace harmonium::papers {

/// The test log-likelihood, as a mean over the runs.
Estimate reverse_annealing(const std::vector<Path>& runs, const Splits& raw, int64_t temperatures);

/// Fills `line` from the runs that `task` selected: with the mean squared error for "denoise", and with the
/// rise in free energy for "novelty". The sweep has measured one level already.
Chart::Series against_noise(Chart::Series line, const std::string& task, double level_of_sweep,
                            const Sweep& sweep, const Splits& raw);

/// The median over the filters of (Σw²)²/Σw⁴, which is n for n equal weights.
double bits_in_a_filter(const Path& run);

}  // namespace harmonium::papers
