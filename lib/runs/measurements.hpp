#pragma once

#include "harmonium/measurements.hpp"

// What the measuring commands and the report share.
namespace harmonium::detail {

/// The space that a likelihood is in, such as "the preprocessed data (standardise, pca)".
std::string describe_space(const Preprocessing& preprocessing);

/// What to add to the log-likelihood of each preprocessed row to make it one of the raw data. A hole adds
/// nothing. There is none if the steps lose information.
std::optional<Tensor> log_jacobians(const Preprocessing& preprocessing, const Dataset& ready,
                                    const Layer& visible = {});
/// Their mean; without rows, that of a whole row.
std::optional<double> log_jacobian(const Preprocessing& preprocessing, const Dataset& ready = {},
                                   const Layer& visible = {});

/// Features for a classifier. Without validation rows, a fifth of the training rows are held out for them.
std::pair<Dataset, Dataset> training_features(Model& model, const Dataset& training,
                                              const Dataset& validation, uint64_t seed);

inline Estimate percent(const Estimate& fraction) { return {100 * fraction.value, 100 * fraction.error}; }

}  // namespace harmonium::detail
