#pragma once

#include <vector>

#include "harmonium/model.hpp"
#include "model/supports.hpp"

namespace harmonium::detail {

/// One [rows, block width] view for each block of a flat layer.
std::vector<Tensor> split_blocks(const Layer& layer, const Tensor& flat);
Tensor join_blocks(const std::vector<Tensor>& blocks);

/// `function(units, block)` of each block along the last axis. Columns past those of `layer` stay as they
/// are.
Tensor map_blocks(const Layer& layer, const Tensor& flat,
                  const std::function<Tensor(const Units&, const Tensor&)>& function);
/// Whether all of the layer's units have this property.
inline bool all_units(const Layer& layer, bool (*property)(const Units&)) {
  return std::ranges::all_of(layer, property, &Block::units);
}
inline bool any_units(const Layer& layer, bool (*property)(const Units&)) {
  return std::ranges::any_of(layer, property, &Block::units);
}

/// The unit of a column of a file, as a block of one.
Block unit_of(const Layer& layer, int64_t column);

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
void require_layer(const torch::TensorOptions& options, const Layer& layer, const Tensor& flat,
                   const char* name);

/// The module's parameters, with a tensor that has several names under the first alone.
NamedTensors distinct_parameters(const torch::nn::Module& module);

/// The model's parameters and buffers, by name.
NamedTensors named_state(const torch::nn::Module& module);
/// Copies `arrays` into the module's parameters and buffers. Refuses a missing one or a wrong shape.
void load_state(const torch::nn::Module& module, const NamedTensors& arrays, const std::string& prefix = "");

}  // namespace harmonium::detail
