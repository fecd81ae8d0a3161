#pragma once

#include "structure/record.hpp"

// Facts that can be read off a record whether or not it has a fast path.
namespace harmonium::detail {

/// For each operation, whether the result depends on it, if only through a number read out by `.item()`.
std::vector<bool> needed_operations(const Record& record);

bool draws_random_numbers(const Record& record);

/// The first operation with a kink, a jump or a hidden derivative between input 0 and the result, or "".
std::string rough_operation(const Record& record);

/// How many numbers the evaluation holds for each of its `rows` rows.
int64_t numbers_per_row(const Record& record, int64_t rows);

/// Whether the operation reads only the shape and type of its tensor argument.
bool reads_shape_only(const Record::Operation& operation);

}  // namespace harmonium::detail
