#pragma once

#include "harmonium/report.hpp"
#include "harmonium/statistics.hpp"

namespace harmonium::detail {

/// As `load_for`. If the file is the one that trained the model, `are_training_rows` then says so.
Dataset load_held_out(SavedModel& saved, const DataSpec& spec, uint64_t seed);

/// The name of each of the model's columns in a file, or its number where there is none.
std::vector<std::string> names_of_columns(const SavedModel& saved);

/// What an assessment says in a sentence.
std::string verdict_of(const Assessment& assessment);
/// Its worst columns and pairs, by name: those that are significant, or else the one worst of each.
ResultTable misfits_of(const Assessment& assessment, const std::vector<std::string>& names);

}  // namespace harmonium::detail
