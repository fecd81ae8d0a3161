#include "derive/stack.hpp"

#include <ranges>

#include "harmonium/autoencoder_module.hpp"
#include "model/cache.hpp"
#include "model/layer.hpp"
#include "util/fail.hpp"

namespace harmonium {

Autoencoder::Autoencoder(Models layers) : layers_(std::move(layers)), decoders_(layers_) {
  if (layers_.empty() || std::ranges::count(layers_, nullptr) > 0)
    detail::fail("an autoencoder needs a model for each layer");
  for (size_t k = 0; k < layers_.size(); ++k) {
    if (layers_[k]->hidden_layer().empty())
      detail::fail("layer {} has no hidden units, so it has no codes; choose a model that has", k + 1);
    if (k > 0 && width(layers_[k]->visible_layer()) != width(layers_[k - 1]->hidden_layer())) {
      detail::fail("layer {} takes {} columns, but the codes of the one before have {}; make the two equal",
                   k + 1, width(layers_[k]->visible_layer()), width(layers_[k - 1]->hidden_layer()));
    }
    register_module(fmt::format("layer{}", k + 1), layers_[k]);
  }
  detail::ModelCache::layers_of(*this) =
      std::pair(layers_.front()->visible_layer(), layers_.back()->hidden_layer());
  detail::ModelCache::of(*this)->takes_means = true;
}

Tensor Autoencoder::encode(const Tensor& v) const {
  auto x = v;
  for (const auto& layer : layers_) x = harmonium::encode(*layer, x);
  return x;
}

Tensor Autoencoder::decode(const Tensor& h) const {
  auto x = h;
  for (const auto& layer : std::views::reverse(decoders_)) x = harmonium::decode(*layer, x);
  return x;
}

void Autoencoder::untie(Models copies) {
  if (decoders_ != layers_) detail::fail("the decoder is untied already");
  if (copies.size() != layers_.size() || std::ranges::find_first_of(copies, layers_) != copies.end() ||
      std::ranges::count(copies, nullptr) > 0)
    detail::fail("untying takes {} new models, one like each layer", layers_.size());
  for (size_t k = 0; k < copies.size(); ++k) {
    const auto options = layers_[k]->tensor_options();
    for (const auto& [name, tensor] : detail::named_state(*copies[k]))
      tensor.set_data(tensor.is_floating_point() ? tensor.to(options) : tensor.to(options.device()));
    detail::load_state(*copies[k], detail::named_state(*layers_[k]));
    copies[k]->train(layers_[k]->is_training());
  }
  decoders_ = std::move(copies);
  for (size_t k = 0; k < decoders_.size(); ++k)
    register_module(fmt::format("decoder{}", k + 1), decoders_[k]);
}

Tensor Autoencoder::energy(const Tensor& /*v*/, const Hidden& /*h*/) {
  detail::fail(
      "a stack has no energy of its own; it encodes, decodes and reconstructs, and is trained by ae, dae or "
      "cae");
}

void Autoencoder::constrain() {
  for (auto* model : detail::energies_in(*this)) model->constrain();
}

bool detail::is_stack(const Model& model) { return dynamic_cast<const Autoencoder*>(&model) != nullptr; }

std::vector<Model*> detail::energies_in(Model& model) {
  const auto* stack = dynamic_cast<const Autoencoder*>(&model);
  if (stack == nullptr) return {&model};
  std::vector<Model*> all;
  for (const auto* part : {&stack->layers(), &stack->decoders()}) {
    for (const auto& layer : *part) {
      for (auto* inner : energies_in(*layer)) {
        if (std::ranges::count(all, inner) == 0) all.push_back(inner);
      }
    }
  }
  return all;
}

}  // namespace harmonium
