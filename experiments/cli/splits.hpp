#pragma once

#include "arguments.hpp"

namespace harmonium::cli {

/// A part that there is none of has no rows.
struct Splits {
  Dataset training;
  Dataset validation;
  Dataset test;
};

/// The raw data of --data, --validation and --test. A named set's training split brings its other splits.
Splits read_splits(const Arguments& arguments, bool with_test);

/// Each part after the steps, with noise of its own.
Splits preprocessed(const Preprocessing& preprocessing, Splits raw, uint64_t seed);

/// Of the raw values and weights, so that it does not depend on the machine's arithmetic.
std::string checksum(const Dataset& data);

}  // namespace harmonium::cli
