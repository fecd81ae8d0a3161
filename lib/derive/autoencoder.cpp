#include <torch/utils.h>

#include "derive/general/chunks.hpp"
#include "derive/posterior/gaussian_mean.hpp"
#include "derive/posterior/layered.hpp"
#include "derive/stack.hpp"
#include "families/registry.hpp"
#include "harmonium/autoencoder_module.hpp"
#include "model/layer.hpp"
#include "util/autograd.hpp"

namespace harmonium {
namespace {

/// By a backward pass for each hidden column, in chunks.
Tensor contraction_by_autograd(Model& model, const Tensor& v) {
  const auto columns = width(model.hidden_layer());
  const auto parts = detail::energies_in(model);
  const bool random =
      std::ranges::any_of(parts, [](Model* one) { return detail::Derivation(*one).analysis().random; });
  // Under dropout a row's mask depends on its place, so then each chunk is the batch itself.
  const auto room = random ? 1 : detail::affordable_batch(model, 4096) / 8 / v.size(0);
  const auto chunk = detail::chunk_size(columns, room);
  auto generator = detail::default_generator(torch::kCPU);
  const auto encoder = [energy = detail::Energy(model),
                        seed = random ? detail::draw_seed(generator) : 0](const auto& x) {
    const detail::FixedDraws same_noise(seed);
    return encode(energy.model(), x.front());
  };
  const auto part = [=](const detail::TensorFunction& codes, const std::vector<Tensor>& rows, int64_t index) {
    const bool differentiable = torch::GradMode::is_enabled();
    const detail::Differentiating enabled;
    const auto first = index * chunk, count = std::min(chunk, columns - first);
    const auto x = detail::variable(detail::ordinary(rows.front()).repeat({count, 1}));
    const auto own = codes({x}).unflatten(0, {count, -1}).narrow(2, first, count).diagonal(0, 0, 2);
    return detail::derivative(own, x, differentiable).square().unflatten(0, {count, -1}).sum(2).sum(0, true);
  };
  return detail::in_chunks(encoder, part, {v}, (columns + chunk - 1) / chunk).sum(0);
}

}  // namespace

Tensor encode(Model& model, const Tensor& v) {
  if (const auto* stack = dynamic_cast<const Autoencoder*>(&model)) return stack->encode(v);
  detail::Derivation derivation(model);
  if (!derivation.analysis().layers) return derivation.hidden_given(v).mean();
  return detail::Layered(derivation).means(v);
}

Tensor decode(Model& model, const Tensor& h) {
  if (const auto* stack = dynamic_cast<const Autoencoder*>(&model)) return stack->decode(h);
  detail::Derivation derivation(model);
  detail::require_layer(model, model.hidden_layer(), h, "h");
  return derivation.analysis().visible.empty() ? gaussian_mean(derivation, h)
                                               : derivation.visible_given(h).mean();
}

Tensor reconstruction_loss(Model& model, const Tensor& v, const Tensor& h) {
  const auto& layer = model.visible_layer();
  detail::require_layer(model, layer, v, "v");
  if (const auto* stack = dynamic_cast<const Autoencoder*>(&model)) {
    auto x = h;
    for (size_t k = stack->decoders().size() - 1; k > 0; --k) x = decode(*stack->decoders()[k], x);
    return reconstruction_loss(*stack->decoders().front(), v, x);
  }
  detail::Derivation derivation(model);
  detail::require_layer(model, model.hidden_layer(), h, "h");
  const auto& fits = derivation.analysis().visible;
  if (fits.empty()) return 0.5 * (v - gaussian_mean(derivation, h)).square().sum(1);
  const auto natural = derivation.visible_natural(h);
  const auto conditionals = make_conditionals(layer, fits, natural);
  auto total = torch::zeros({v.size(0)}, v.options());
  for (size_t i = 0; const auto& x : detail::split_blocks(layer, v)) {
    total = total + (detail::has_slope(layer[i].units)
                         ? 0.5 * (x - conditionals[i]->mean()).square().sum(1)
                         : conditionals[i]->log_normaliser().sum(1) -
                               detail::inner_product(*fits[i].family, natural[i], x).sum(1));
    ++i;
  }
  return detail::with_base_measure(total, layer, v);
}

Tensor contraction(Model& model, const Tensor& v) {
  detail::require_layer(model, model.visible_layer(), v, "v");
  const detail::ForwardPass pass;
  const auto closed = detail::is_stack(model) ? Tensor() : detail::Derivation(model).contraction(v);
  return closed.defined() ? closed : contraction_by_autograd(model, v);
}

}  // namespace harmonium
