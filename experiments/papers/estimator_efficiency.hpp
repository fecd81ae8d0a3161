#pragma once

#include "study.hpp"

namespace harmonium::papers {

/// The asymptotic efficiencies of pl, rm, mpf and gsm on a small Boltzmann machine as its couplings grow, and
/// the variances that they predict beside those of repeated fits.
void estimator_efficiency(Study& study);

}  // namespace harmonium::papers
