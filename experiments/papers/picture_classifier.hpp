#pragma once

#include "harmonium/model_file.hpp"
#include "harmonium/splits.hpp"

namespace harmonium::papers {

struct Accuracy {
  double validation;  ///< In percent.
  double test;
};

/// Classifies whole pictures by a model of their patches. Its hidden means, taken every `stride` pixels, are
/// averaged over a 3 × 3 grid and standardised for logistic regression. The validation pictures choose the
/// penalty.
Accuracy classify_pictures(const SavedModel& saved, const Splits& pictures, int64_t side, int64_t stride);

}  // namespace harmonium::papers
