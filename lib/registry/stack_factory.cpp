#include "registry/stack_factory.hpp"

#include "harmonium/autoencoder_module.hpp"
#include "harmonium/registry.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

Autoencoder::Models layers_from(const Options& options) {
  Autoencoder::Models layers;
  for (auto key = layer_key(0); options.has(key); key = layer_key(layers.size())) {
    Options own;
    for (const auto& [name, value] : options.given()) {
      if (name.starts_with(key + ".")) own.set(name.substr(key.size() + 1), options.text(name));
    }
    layers.push_back(make_model(options.text(key), own));
  }
  if (layers.empty())
    fail(
        "a stack is trained from a settings file with the tables [layer1], [layer2], …; give that with "
        "--config");
  return layers;
}

std::shared_ptr<Model> make_stack(const Options& options) {
  auto stack = std::make_shared<Autoencoder>(layers_from(options));
  if (!options.flag("tied", false)) stack->untie(layers_from(options));
  return stack;
}

const bool stack_registered = register_model(stack_name, make_stack);

}  // namespace

std::string layer_key(size_t k) { return fmt::format("layer{}", k + 1); }

}  // namespace harmonium::detail
