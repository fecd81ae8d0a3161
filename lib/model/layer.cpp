#include "model/layer.hpp"

#include <torch/utils.h>

#include "util/device.hpp"
#include "util/fail.hpp"
#include "util/upload.hpp"

namespace harmonium::detail {

std::vector<Tensor> split_blocks(const Layer& layer, const Tensor& flat) {
  if (layer.size() == 1) return {flat};
  std::vector<Tensor> blocks;
  for (const auto& block : layer) blocks.push_back(flat.narrow(1, block.offset, block.units.width()));
  return blocks;
}

Tensor join_blocks(const std::vector<Tensor>& blocks) {
  return blocks.size() == 1 ? blocks.front() : torch::cat(blocks, 1);
}

Tensor map_blocks(const Layer& layer, const Tensor& flat,
                  const std::function<Tensor(const Units&, const Tensor&)>& function) {
  std::vector<Tensor> blocks;
  for (const auto& [name, units, offset] : layer)
    blocks.push_back(function(units, flat.narrow(-1, offset, units.width())));
  if (width(layer) < flat.size(-1)) blocks.push_back(flat.slice(-1, width(layer)));
  return blocks.size() == 1 ? blocks.front() : torch::cat(blocks, -1);
}

Block unit_of(const Layer& layer, int64_t column) {
  for (auto rest = column; const auto& [name, units, offset] : layer) {
    if (rest < units.count()) return {name, single(units), offset + rest * units.states};
    rest -= units.count();
  }
  fail("the model has no column {}", column);
}

Tensor states_from_codes(const Units& units, const Tensor& codes) {
  if (units.states == 1) return low_state(units) + (1 - low_state(units)) * codes;
  return torch::one_hot(codes, choices(units)).slice(2, choices(units) - units.states).flatten(1);
}

Tensor reference_state(const Units& units, const torch::TensorOptions& options) {
  if (has_domain(units)) {
    auto generator = make_generator(0);
    return random_states(units, 1, options, generator);
  }
  auto state = from_line(units, torch::full({units.count(), units.states}, low_state(units), options));
  if (choices(units) == units.states) state.select(1, 0).fill_(1);
  return state.view({1, -1});
}

Tensor random_states(const Units& units, int64_t rows, const torch::TensorOptions& options,
                     Generator& generator) {
  const std::vector shape{rows, units.count()};
  if (!is_host(generator.device())) {
    auto on_host =
        make_generator(torch::randint(1 << 30, {}, generator, options.dtype(torch::kLong)).item<int64_t>());
    return random_states(units, rows, options, on_host);
  }
  Tensor states;
  if (has_domain(units)) {
    states = domain_of(units).spread(
        units, Domain::Slice::whole(torch::empty({rows, units.width()}, torch::kDouble)), generator);
  } else if (units.discrete() || units.states > 1) {
    states = states_from_codes(units, torch::randint(choices(units), shape, generator, torch::kLong));
  } else if (const auto limit = count_limit(units)) {
    states = torch::randint(1 + static_cast<int64_t>(is_ordered(units) ? *limit : std::min(4.0, *limit)),
                            shape, generator, torch::kLong);
  } else {
    states = torch::randn(shape, generator, torch::kDouble);
    if (has_chart(units)) states = from_line(units, 0.5 * states);
  }
  return uploaded(states, options);
}

Tensor random_states(const Layer& layer, int64_t rows, const torch::TensorOptions& options,
                     Generator& generator) {
  std::vector<Tensor> blocks;
  for (const auto& block : layer) blocks.push_back(random_states(block.units, rows, options, generator));
  return blocks.empty() ? torch::empty({rows, 0}, options) : join_blocks(blocks);
}

std::optional<Units> uniform_discrete_units(const Layer& layer) {
  Units all = layer.front().units;
  all.shape = {width(layer) / all.states};
  const bool alike = std::ranges::all_of(layer, [&](const Block& block) {
    return block.units.support == all.support && block.units.states == all.states;
  });
  return alike && all.discrete() ? std::optional(all) : std::nullopt;
}

void require_layer(const Model& model, const Layer& layer, const Tensor& flat, const char* name) {
  require_layer(model.tensor_options(), layer, flat, name);
}

void require_layer(const torch::TensorOptions& options, const Layer& layer, const Tensor& flat,
                   const char* name) {
  if (flat.defined() &&
      (flat.layout() != torch::kStrided || flat.is_nested() || is_dispatched_in_python(flat)))
    fail("{} is sparse, nested, or a subclass that holds no values of its own; give a plain dense tensor",
         name);
  if (!flat.defined() || flat.dim() != 2 || flat.size(1) != width(layer) || flat.size(0) == 0) {
    fail("{} has shape {}, but must be [rows, {}] with at least one row", name, flat.sizes().vec(),
         width(layer));
  }
  const auto type = options.dtype().toScalarType();
  if (const auto device = options.device(); flat.device() != device) {
    fail("{} is on {} and the model on {}; move one of them with .to(device)", name, flat.device().str(),
         device.str());
  }
  if (flat.scalar_type() != type) {
    fail("{} holds {} values and the model {}; convert one of them with .to(dtype)", name,
         c10::toString(flat.scalar_type()), c10::toString(type));
  }
}

NamedTensors distinct_parameters(const torch::nn::Module& module) {
  NamedTensors parameters;
  std::set<const c10::TensorImpl*> seen;
  for (const auto& item : module.named_parameters()) {
    if (item.value().defined() && seen.insert(item.value().unsafeGetTensorImpl()).second)
      parameters[item.key()] = item.value();
  }
  return parameters;
}

NamedTensors named_state(const torch::nn::Module& module) {
  NamedTensors state;
  for (const auto& items : {module.named_parameters(), module.named_buffers()}) {
    for (const auto& item : items) {
      if (item.value().defined()) state[item.key()] = item.value();
    }
  }
  return state;
}

void load_state(const torch::nn::Module& module, const NamedTensors& arrays, const std::string& prefix) {
  const auto state = named_state(module);
  for (const auto& [name, tensor] : state) {
    const auto array = arrays.find(prefix + name);
    if (array == arrays.end())
      fail("there is no array named '{}'; the file has {}", prefix + name, keys(arrays));
    if (array->second.sizes() != tensor.sizes()) {
      fail("'{}' has shape {}, but the model needs {}", name, array->second.sizes().vec(),
           tensor.sizes().vec());
    }
  }
  const torch::NoGradGuard no_gradients;
  for (const auto& [name, tensor] : state) {
    const auto& array = arrays.at(prefix + name);
    tensor.copy_(array.layout() == tensor.layout() ? array : array.to_sparse(tensor.layout(), {}, {}));
  }
}

}  // namespace harmonium::detail
