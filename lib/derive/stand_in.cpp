#include "derive/stand_in.hpp"

#include "model/layer.hpp"
#include "model/modes.hpp"
#include "util/autograd.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

// Unlike set_data, this keeps the node that accumulates the tensor's gradient.
void point_at(const Tensor& tensor, const Tensor& data) {
  tensor.unsafeGetTensorImpl()->shallow_copy_from(data.getIntrusivePtr());
}

}  // namespace

StandIn::StandIn(const torch::nn::Module& module, torch::ScalarType type, bool keep_gradients) {
  const Differentiating outside_inference;
  make_state_ordinary(module);
  for (const auto& [name, tensor] : named_state(module)) {
    const bool seen =
        std::ranges::any_of(saved_, [&](const Saved& saved) { return saved.tensor.is_same(tensor); });
    if (seen || !tensor.is_leaf()) continue;
    saved_.push_back({tensor, tensor.tensor_data(), tensor.requires_grad()});
    tensor.set_requires_grad(false);
    point_at(tensor, tensor.to(tensor.is_floating_point() ? type : tensor.scalar_type(),
                               /*non_blocking=*/false, /*copy=*/true));
    tensor.set_requires_grad(keep_gradients && saved_.back().requires_grad);
  }
}

void StandIn::nudge(Nudge kind, double size) const {
  auto generator = make_generator(2);
  for (const auto& saved : saved_) {
    const auto values = saved.tensor.tensor_data();
    if (kind == Nudge::none || !saved.requires_grad || values.numel() == 0) continue;
    const auto longest = values.dim() == 0 ? 1 : std::ranges::max(values.sizes());
    const auto noise = unit_noise(values, generator);
    values.add_(kind == Nudge::any_sign ? noise : noise.copysign(values), size / std::sqrt(longest));
  }
}

StandIn::~StandIn() {
  for (const auto& saved : saved_) {
    point_at(saved.tensor, saved.data);
    saved.tensor.set_requires_grad(saved.requires_grad);
  }
}

}  // namespace harmonium::detail
