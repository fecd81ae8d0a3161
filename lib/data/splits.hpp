#pragma once

#include "harmonium/splits.hpp"

namespace harmonium::detail {

/// As `read_splits`, without the test data.
Splits read_training_splits(DataSpec spec, uint64_t seed);

bool asks_for_preprocessing(const DataSpec& spec);

/// The steps that `spec` asks for; without any, those that suit a named set and these visible units.
Preprocessing fit_preprocessing(const DataSpec& spec, const Dataset& raw, const Layer& visible,
                                uint64_t seed);

/// Of the raw values and weights, so that it does not depend on the machine's arithmetic.
std::string checksum(const Dataset& data);

}  // namespace harmonium::detail
