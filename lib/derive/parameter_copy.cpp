#include "derive/parameter_copy.hpp"

#include "model/layer.hpp"
#include "model/modes.hpp"
#include "util/autograd.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

/// In place, since a module's members share the tensor. It takes the version counter of `data` too.
void point_at(const Tensor& tensor, const Tensor& data) {
  tensor.unsafeGetTensorImpl()->shallow_copy_from(data.getIntrusivePtr());
  tensor.unsafeGetTensorImpl()->set_version_counter(data.unsafeGetTensorImpl()->version_counter());
}

}  // namespace

ScopedParameterCopy::Original::Original(const Tensor& of)
    : tensor(of), data(of.tensor_data()), trainable(of.requires_grad()), leaf(of) {}

ScopedParameterCopy::Original::~Original() { point_at(tensor, data); }

ScopedParameterCopy::ScopedParameterCopy(const torch::nn::Module& module, torch::ScalarType type,
                                         bool keep_gradients) {
  const Differentiating outside_inference;
  make_state_ordinary(module);
  std::set<const c10::TensorImpl*> seen;
  for (const auto& [name, tensor] : named_state(module)) {
    if (!seen.insert(tensor.unsafeGetTensorImpl()).second) continue;
    const auto wanted = tensor.is_floating_point() ? type
                        : tensor.is_complex()      ? c10::toComplexType(type)
                                                   : tensor.scalar_type();
    const auto copy = tensor.detach().to(wanted, /*non_blocking=*/false, /*copy=*/true);
    const auto& original = originals_.emplace_back(tensor);
    point_at(tensor, copy);
    tensor.set_requires_grad(keep_gradients && original.trainable);
  }
}

void ScopedParameterCopy::nudge(Nudge kind, double size, uint64_t seed) const {
  auto generator = make_generator(2 + seed);
  for (const auto& original : originals_) {
    if (kind == Nudge::none || !original.trainable || original.data.numel() == 0) continue;
    const auto values = as_real(original.tensor.tensor_data());
    const auto longest = values.dim() == 0 ? 1 : std::ranges::max(values.sizes());
    const auto noise = unit_noise(values, generator);
    values.add_(kind == Nudge::any_sign ? noise : noise.copysign(values), size / std::sqrt(longest));
  }
}

}  // namespace harmonium::detail
