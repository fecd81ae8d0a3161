#include "model/extra_state.hpp"

namespace harmonium::detail {
namespace {

HasExtraState* holder_in(torch::nn::Module& module) {
  auto* holder = dynamic_cast<HasExtraState*>(&module);
  const auto children = module.children();
  return holder == nullptr && children.size() == 1 ? holder_in(*children.front()) : holder;
}

}  // namespace

NamedTensors extra_state_of(torch::nn::Module& module) {
  NamedTensors arrays;
  if (auto* holder = holder_in(module)) {
    for (const auto& [name, array] : holder->extra_state()) arrays["extra/" + name] = array;
  }
  return arrays;
}

void restore_with_extra_state(torch::nn::Module& module, const NamedTensors& arrays,
                              const std::string& prefix, const std::function<void()>& load_tensors) {
  const auto start = prefix + "extra/";
  NamedTensors extra;
  for (const auto& [name, array] : arrays) {
    if (name.starts_with(start)) extra[name.substr(start.size())] = array;
  }
  auto* holder = holder_in(module);
  holder == nullptr || extra.empty() ? load_tensors() : holder->restore(extra, load_tensors);
}

}  // namespace harmonium::detail
