#include "training/free_entries.hpp"

#include <numbers>

#include "model/layer.hpp"
#include "training/symmetric.hpp"
#include "training/trainer.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {

Tensor flattened(std::vector<Tensor> tensors) {
  for (auto& tensor : tensors) tensor = tensor.detach().flatten().to(torch::kCPU, torch::kDouble);
  return torch::cat(tensors);
}

NamedTensors unflattened(const Tensor& flat, const NamedTensors& like) {
  NamedTensors parts;
  for (int64_t offset = 0; const auto& [name, tensor] : like) {
    parts[name] = flat.narrow(0, offset, tensor.numel()).view(tensor.sizes());
    offset += tensor.numel();
  }
  return parts;
}

FreeEntries::FreeEntries(Model& model, bool zeros_are_fixed) : parameters_(distinct_parameters(model)) {
  std::erase_if(parameters_, [](const auto& entry) { return !entry.second.requires_grad(); });
  if (parameters_.empty()) fail("the model has no parameter that is trained; register one, or freeze fewer");
  centre_ = flattened(values_of(parameters_));
  const auto is_free = zeros_are_fixed ? centre_ != 0 : torch::ones_like(centre_, torch::kBool);
  const auto places = torch::arange(centre_.size(0)), partners = places.clone();
  for (const auto& [name, own] : named(partners)) {
    if (const auto side = square_side(own); couples_pairs(model, parameters_.at(name)))
      own.view({side, side}).copy_(own.view({side, side}).t().clone());
  }
  entries_ = is_free.nonzero().flatten();
  const auto paired = is_free.take(partners) & (partners != places);
  const auto [firsts, coordinates] =
      torch::_unique(torch::where(paired, places.minimum(partners), places).take(entries_), true, true);
  coordinates_ = coordinates;
  count_ = firsts.size(0);
  shares_ = torch::ones_like(centre_).masked_fill_(paired, 1 / std::numbers::sqrt2).take(entries_);
}

Tensor FreeEntries::reduced(std::vector<Tensor> gradients) const {
  return torch::zeros({count_}, torch::kDouble)
      .index_add_(0, coordinates_, shares_ * flattened(std::move(gradients)).take(entries_));
}

Tensor FreeEntries::gradient_of(const Tensor& value) const {
  return reduced(derivatives(value, values_of(parameters_), false));
}

Tensor FreeEntries::gradient_of(const NamedTensors& gradients) const {
  auto all = named(torch::zeros_like(centre_));
  for (const auto& [name, gradient] : gradients) {
    if (!all.contains(name) || all.at(name).sizes() != gradient.sizes())
      fail("the model has no trained parameter '{}' of the shape {}; it has {}", name, gradient.sizes().vec(),
           fmt::join(keys(all), ", "));
    all[name] = gradient;
  }
  return reduced(values_of(all));
}

void FreeEntries::move_by(const Tensor& move) const {
  assign(parameters_, named(centre_.index_add(0, entries_, shares_ * move.take(coordinates_))));
}

NamedTensors FreeEntries::variances_of_entries(const Tensor& variances) const {
  return named(
      torch::zeros_like(centre_).index_add(0, entries_, shares_.square() * variances.take(coordinates_)));
}

}  // namespace harmonium::detail
