#include "derive/stand_in.hpp"

#include "model/layer.hpp"

namespace harmonium::detail {
namespace {

// Unlike set_data, this keeps the node that accumulates the tensor's gradient.
void point_at(const Tensor& tensor, const Tensor& data) {
  tensor.unsafeGetTensorImpl()->shallow_copy_from(data.getIntrusivePtr());
}

}  // namespace

StandIn::StandIn(const torch::nn::Module& module, torch::ScalarType type) {
  for (const auto& [name, tensor] : named_state(module)) {
    const bool seen =
        std::ranges::any_of(saved_, [&](const Saved& saved) { return saved.tensor.is_same(tensor); });
    if (seen || !tensor.is_floating_point() || !tensor.is_leaf()) continue;
    saved_.push_back({tensor, tensor.tensor_data(), tensor.requires_grad()});
    tensor.set_requires_grad(false);
    point_at(tensor, tensor.to(type, /*non_blocking=*/false, /*copy=*/true));
  }
}

StandIn::~StandIn() {
  for (const auto& saved : saved_) {
    point_at(saved.tensor, saved.data);
    saved.tensor.set_requires_grad(saved.requires_grad);
  }
}

}  // namespace harmonium::detail
