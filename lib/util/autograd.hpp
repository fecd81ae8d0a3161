#pragma once

#include <c10/core/InferenceMode.h>

#include <functional>
#include <vector>

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// While it lives autograd records, even inside `c10::InferenceMode`, which `AutoGradMode` does not undo.
class Differentiating {
  c10::InferenceMode inference_{false};
};

/// `x`, or a copy if it was made in inference mode and autograd would refuse it. Call while
/// `Differentiating`.
inline Tensor ordinary(const Tensor& x) { return x.defined() && x.is_inference() ? x.clone() : x; }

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

using TensorFunction = std::function<Tensor(const std::vector<Tensor>&)>;

/// `function(inputs)` without keeping its intermediate results: the backward pass computes them again.
/// `parameters` are the other tensors that it reads. Gives first derivatives only.
Tensor recomputed(const TensorFunction& function, const std::vector<Tensor>& inputs,
                  const std::vector<Tensor>& parameters = {});

/// `value`, as a function of `input` whose backward pass is `pull_back`. `what` has first derivatives only.
Tensor with_backward(const Tensor& value, const Tensor& input, std::function<Tensor(const Tensor&)> pull_back,
                     const char* what);

/// Refuses, from inside a backward pass, to be differentiated again.
void require_first_order(const char* what);

}  // namespace harmonium::detail
