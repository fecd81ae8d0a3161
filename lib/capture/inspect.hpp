#pragma once

#include "capture/record.hpp"

// Facts that can be read off a record whether or not it has a fast path.
namespace harmonium::detail {

/// For each operation, whether the result depends on it, if only through a number read out by `.item()`.
std::vector<bool> needed_operations(const Record& record);

/// For each value, the operation that made it; null for one from outside.
std::vector<const Record::Operation*> producers_of(const Record& record);
/// For each value, the first one that was computed in the same way from the same operands.
std::vector<size_t> first_twins(const Record& record);

/// Whether the value comes from a custom autograd function that is not one of the library's own.
bool is_users_function(const Record::Value& value);

/// Whether a hook sits on the step of autograd that made the tensor.
bool has_hooks(const Tensor& tensor);

bool draws_random_numbers(const Record& record);

/// How many numbers the evaluation holds for each of its `rows` rows.
int64_t numbers_per_row(const Record& record, int64_t rows);

/// The value of every entry, for an operation that makes or fills a uniform tensor.
std::optional<double> uniform_value(const Record::Operation& operation);
/// Whether the operation reads only the shape and type of its tensor argument.
bool reads_shape_only(const Record::Operation& operation);
/// Whether the operation hands a tensor's contents to C++, as `.item()` and `equal` do.
bool reads_out_a_number(const Record::Operation& operation);
/// The values whose contents the operation reads.
std::vector<size_t> operands_of(const Record::Operation& operation);
/// The operation itself, or an in-place operation's twin that returns a new tensor, if there is one.
std::optional<c10::OperatorHandle> out_of_place(const Record::Operation& operation);

bool has_complex_values(const Record& record, const Record::Operation& operation);
/// Whether the operation can run again by itself, with the same derivatives, given only its operands'
/// entries.
bool can_replay(const Record::Operation& operation);

/// The tensors that came from outside the evaluation or were filled behind LibTorch's back, in a fixed order:
/// parameters, buffers, unregistered members, and the likes of `torch::tensor(vector)`.
std::vector<size_t> leaves_of(const Record& record);

}  // namespace harmonium::detail
