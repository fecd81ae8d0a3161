#pragma once

#include "harmonium/splits.hpp"

namespace harmonium::detail {

/// As `read_splits`, without the test data.
Splits read_training_splits(DataSpec spec, uint64_t seed);

bool asks_for_preprocessing(const DataSpec& spec);

/// The steps that `spec` asks for; without any, those that suit a named set and these visible units.
Preprocessing fit_preprocessing(const DataSpec& spec, const Dataset& raw, const Layer& visible,
                                uint64_t seed);

/// The same for a new model, with the steps for text, lags and labels that it and the data call for.
Preprocessing fit_for_model(const DataSpec& spec, Dataset raw, const Layer& visible,
                            const TrainingDefaults& defaults, uint64_t seed);

/// In a mixed layer, standardising leaves discrete units and counts alone, and only scales positive ones.
Preprocessing for_real_units(const Preprocessing& preprocessing, const Layer& visible);

/// Of the raw values and weights, so that it does not depend on the machine's arithmetic.
std::string checksum(const Dataset& data);

}  // namespace harmonium::detail
