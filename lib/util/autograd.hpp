#pragma once

#include <c10/core/InferenceMode.h>
#include <torch/csrc/autograd/variable.h>

#include <functional>
#include <vector>

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// While it lives autograd records, even inside `c10::InferenceMode`, which `AutoGradMode` does not undo.
class Differentiating {
 public:
  /// Leaving inference mode would also let autograd use other threads again, where a record cannot see it.
  Differentiating() { c10::AutogradState::get_tls_state().set_multithreading_enabled(multithreading_); }

 private:
  bool multithreading_ = c10::AutogradState::get_tls_state().get_multithreading_enabled();
  c10::InferenceMode inference_{false};
};

/// `x`, or a copy if it was made in inference mode and autograd would refuse it. Call while
/// `Differentiating`.
inline Tensor ordinary(const Tensor& x) { return x.defined() && x.is_inference() ? x.clone() : x; }

/// `x`, or a view of a complex one with a last axis for its two parts.
inline Tensor as_real(const Tensor& x) { return x.is_complex() ? torch::view_as_real(x.resolve_conj()) : x; }

/// ∂(Σ output)/∂input for each input: zero where the output is constant or does not use the input.
std::vector<Tensor> derivatives(const Tensor& output, const std::vector<Tensor>& inputs, bool differentiable);

inline Tensor derivative(const Tensor& output, const Tensor& input, bool differentiable) {
  return derivatives(output, {input}, differentiable).front();
}

/// ∂(Σ weights·output)/∂input with the weights held fixed, though it stays differentiable in them.
Tensor pulled_back(const Tensor& output, const Tensor& input, const Tensor& weights, bool differentiable);

/// A tensor equal to `x` to differentiate by. It stays linked to `x`'s own history, but other uses of `x` do
/// not count as uses of it. Call while `Differentiating`.
Tensor variable(const Tensor& x);

/// While it lives, a tensor is a leaf with no history, hooks or gradient. Differentiating by it then neither
/// reaches nor disturbs any graph that it belongs to.
class AsLeaf {
 public:
  explicit AsLeaf(Tensor tensor);
  AsLeaf(const AsLeaf&) = delete;
  AsLeaf& operator=(const AsLeaf&) = delete;
  ~AsLeaf() { exchange(); }

 private:
  void exchange();

  Tensor tensor_;
  torch::autograd::AutogradMeta aside_;
};

using TensorFunction = std::function<Tensor(const std::vector<Tensor>&)>;

/// `function(inputs)` without keeping its intermediate results: the backward pass computes them again. So it
/// must read nothing that can change, which rules out the model; `in_chunks` is for that. Gives first
/// derivatives only.
Tensor recomputed(const TensorFunction& function, const std::vector<Tensor>& inputs);

/// `value`, as a function of `input` whose backward pass is `pull_back`. `what` has first derivatives only.
Tensor with_backward(const Tensor& value, const Tensor& input, std::function<Tensor(const Tensor&)> pull_back,
                     const char* what);

/// Refuses, from inside a backward pass, to be differentiated again.
void require_first_order(const char* what);

}  // namespace harmonium::detail
