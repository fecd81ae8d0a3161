#include "util/autograd.hpp"

#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/utils.h>

#include "util/fail.hpp"
#include "util/value_checks.hpp"

namespace harmonium::detail {
namespace {

using torch::autograd::AutogradContext;

struct Closure : torch::CustomClassHolder {
  explicit Closure(TensorFunction f) : function(std::move(f)) {}
  TensorFunction function;
};

struct Recompute : torch::autograd::Function<Recompute> {
  static Tensor forward(AutogradContext* context, at::TensorList tensors,
                        const c10::intrusive_ptr<Closure>& closure) {
    context->save_for_backward(tensors.vec());
    context->saved_data["closure"] = c10::IValue::make_capsule(closure);
    return closure->function(tensors.vec()).detach();
  }

  static std::vector<Tensor> backward(AutogradContext* context, std::vector<Tensor> upstream) {
    require_first_order("a result that was computed in chunks");
    const auto closure =
        c10::static_intrusive_pointer_cast<Closure>(context->saved_data["closure"].toCapsule());
    auto tensors = context->get_saved_variables();
    for (auto& tensor : tensors) tensor = tensor.detach().requires_grad_(tensor.requires_grad());
    const Differentiating enabled;
    const CheckTiming checked_before(nullptr);
    auto gradients = derivatives(closure->function(tensors) * upstream.front(), tensors, false);
    gradients.emplace_back();  // for the closure
    return gradients;
  }
};

struct GivenBackward : torch::autograd::Function<GivenBackward> {
  static Tensor forward(AutogradContext* context, const Tensor& /*input*/, const Tensor& value,
                        const c10::intrusive_ptr<Closure>& closure) {
    context->saved_data["closure"] = c10::IValue::make_capsule(closure);
    return value.clone();
  }

  static std::vector<Tensor> backward(AutogradContext* context, const std::vector<Tensor>& upstream) {
    return {c10::static_intrusive_pointer_cast<Closure>(context->saved_data["closure"].toCapsule())
                ->function(upstream),
            {},
            {}};
  }
};

}  // namespace

std::vector<Tensor> derivatives(const Tensor& output, const std::vector<Tensor>& inputs,
                                bool differentiable) {
  std::vector<Tensor> tracked;
  std::ranges::copy_if(inputs, std::back_inserter(tracked),
                       [](const Tensor& x) { return x.requires_grad(); });
  std::vector<Tensor> found(tracked.size());
  if (output.requires_grad() && !tracked.empty()) {
    found = torch::autograd::grad({output}, tracked, {torch::ones_like(output)}, /*retain_graph=*/true,
                                  differentiable, /*allow_unused=*/true);
  }
  std::vector<Tensor> result;
  auto next = found.begin();
  for (const auto& input : inputs) {
    const Tensor gradient = input.requires_grad() ? *next++ : Tensor();
    // Some derivative formulas return a storage-less zero tensor, which most kernels reject.
    result.push_back(gradient.defined() && !gradient._is_zerotensor() ? gradient : torch::zeros_like(input));
  }
  return result;
}

Tensor pulled_back(const Tensor& output, const Tensor& input, const Tensor& weights, bool differentiable) {
  if (!output.requires_grad()) return torch::zeros_like(input);
  const auto found =
      torch::autograd::grad({output}, {input}, {weights}, /*retain_graph=*/true, differentiable,
                            /*allow_unused=*/true)
          .front();
  return found.defined() && !found._is_zerotensor() ? found : torch::zeros_like(input);
}

Tensor variable(const Tensor& x) {
  const auto usable = ordinary(x);
  return usable.requires_grad() ? usable.view_as(usable) : usable.detach().requires_grad_();
}

AsLeaf::AsLeaf(Tensor tensor) : tensor_(std::move(tensor)) {
  aside_.requires_grad_ = tensor_.requires_grad();
  exchange();
}

void AsLeaf::exchange() {
  auto& own = *torch::autograd::impl::materialize_autograd_meta(tensor_);
  const auto parts = [](torch::autograd::AutogradMeta& meta) {
    return std::tie(meta.grad_, meta.grad_fn_, meta.output_nr_, meta.grad_accumulator_, meta.hooks_,
                    meta.post_acc_grad_hooks_, meta.requires_grad_, meta.is_view_);
  };
  auto first = parts(own), second = parts(aside_);
  first.swap(second);
}

Tensor recomputed(const TensorFunction& function, const std::vector<Tensor>& inputs) {
  if (!torch::GradMode::is_enabled()) return function(inputs).detach();
  return Recompute::apply(at::TensorList(inputs), c10::make_intrusive<Closure>(function));
}

Tensor with_backward(const Tensor& value, const Tensor& input, std::function<Tensor(const Tensor&)> pull_back,
                     const char* what) {
  const auto backward = [what, pull = std::move(pull_back)](const std::vector<Tensor>& upstream) {
    require_first_order(what);
    return pull(upstream.front());
  };
  return GivenBackward::apply(input, value.detach(), c10::make_intrusive<Closure>(backward));
}

void require_first_order(const char* what) {
  if (torch::GradMode::is_enabled()) {
    fail("{} has first derivatives only; differentiate it without create_graph", what);
  }
}

}  // namespace harmonium::detail
