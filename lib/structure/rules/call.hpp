#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "structure/program/lower.hpp"

namespace harmonium::detail {

/// A recorded LibTorch operation, ready to run on other tensors.
struct Call {
  c10::OperatorHandle handle;
  std::vector<c10::IValue> arguments;
  /// For each argument, the recorded types of the tensors in it.
  std::vector<std::vector<torch::ScalarType>> types;

  /// Takes all the tensors, in order. Masks and indices come and go in the type of the first.
  Tensor operator()(c10::ArrayRef<Tensor> tensors, size_t output = 0) const;
};

Call call_of(const Lowering& lowering);
Call call_of(const Record& record, const Record::Operation& operation, const c10::OperatorHandle& handle);

/// A function's first and second derivative, from its operand x and its value y. Autograd finds them if they
/// are empty.
struct Slopes {
  std::optional<Expr> first{};
  std::optional<Expr> second{};
};
using SlopeRule = Slopes (*)(Program& program, const Call& call, const Expr& x, const Expr& y);

/// An elementwise operation, run as it is.
std::vector<Placed> lower_as_function(Lowering& lowering, SlopeRule slopes = nullptr);
/// LibTorch's elementwise function of this name. Without slopes it is flat.
Expr called(Program& program, const char* name, const Expr& x, SlopeRule slopes);

}  // namespace harmonium::detail
