#pragma once

#include "harmonium/splits.hpp"

namespace harmonium::detail {

/// As `read_splits`, without the test data.
Splits read_training_splits(DataSpec spec, uint64_t seed);

/// Where there is no validation set, moves a tenth of the rows into one, and notes that in `spec`. Of few
/// rows it takes up to a fifth, and it never takes more than 5,000.
void hold_out(Splits& raw, DataSpec& spec, uint64_t seed);

/// `in_place` lets it overwrite the raw values, to spare a copy.
Splits preprocessed(const Preprocessing& preprocessing, Splits raw, uint64_t seed, bool in_place);

bool asks_for_preprocessing(const DataSpec& spec);

/// The steps that `spec` asks for; without any, those that the model opts in to, or that suit a named set
/// and these visible units.
Preprocessing fit_preprocessing(const DataSpec& spec, const Dataset& raw, const Layer& visible, uint64_t seed,
                                const TrainingDefaults& defaults = {});

/// In a mixed layer, standardising leaves discrete units and counts alone, and only scales positive ones.
Preprocessing for_real_units(const Preprocessing& preprocessing, const Layer& visible);

/// Of the raw values and weights, so that it does not depend on the machine's arithmetic.
std::string checksum(const Dataset& data);
/// A short checksum of all these rows, whatever their order and however they are divided. Empty rows do not
/// count.
std::string fingerprint(const std::vector<Dataset>& parts);
/// By the fingerprint that the steps keep.
bool is_training_file(const Preprocessing& steps, const Dataset& raw);

}  // namespace harmonium::detail
