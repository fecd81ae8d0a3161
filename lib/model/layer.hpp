#pragma once

#include <vector>

#include "harmonium/model.hpp"

namespace harmonium::detail {

/// One [rows, block width] view for each block of a flat layer.
std::vector<Tensor> split_blocks(const Layer& layer, const Tensor& flat);
Tensor join_blocks(const std::vector<Tensor>& blocks);

/// The lower of a two-state unit's values; the upper is 1. Also the "off" value of a one-hot column.
inline double low_state(const Units& units) { return units.support == "spin" ? -1 : 0; }

/// The largest count, which may be infinite; nothing if the units are not counts.
std::optional<double> count_limit(const Units& units);
inline bool real_or_positive(const Units& units) {
  return units.support == "real" || units.support == "positive";
}

/// Whether the units move by flips, by changes of state, or by steps of a count.
inline bool has_steps(const Units& units) { return units.discrete() || units.counts(); }

/// The number of a discrete unit's states.
inline int64_t choices(const Units& units) {
  return units.states == 1 || units.support == "pool" ? units.states + 1 : units.states;
}
/// Discrete units, [rows, width], from the numbers of their states, [rows, units]. State 0 is the reference.
Tensor states_from_codes(const Units& units, const Tensor& codes);

/// A fixed valid state of the block, [1, width].
Tensor reference_state(const Units& units, const torch::TensorOptions& options);
/// Valid states spread over the support: uniform if discrete, and of size about 1 if not. [rows, width].
Tensor random_states(const Units& units, int64_t rows, const torch::TensorOptions& options,
                     Generator& generator);
Tensor random_states(const Layer& layer, int64_t rows, const torch::TensorOptions& options,
                     Generator& generator);

/// All of a layer's units as one block, if they are discrete and alike.
std::optional<Units> uniform_discrete_units(const Layer& layer);

/// Whether Python runs its operations, as for a fake or a sharded tensor. Our kernels would find no memory in
/// it.
inline bool is_dispatched_in_python(const Tensor& x) { return x.key_set().has(c10::DispatchKey::Python); }

/// Refuses anything but a [rows, layer width] tensor of the model's type.
void require_layer(const Model& model, const Layer& layer, const Tensor& flat, const char* name);

/// The module's parameters, with a tensor that has several names under the first alone.
NamedTensors distinct_parameters(const torch::nn::Module& module);

/// The model's parameters and buffers, by name.
NamedTensors named_state(const torch::nn::Module& module);
/// Copies `arrays` into the module's parameters and buffers. Refuses a missing one or a wrong shape.
void load_state(const torch::nn::Module& module, const NamedTensors& arrays, const std::string& prefix = "");

}  // namespace harmonium::detail
