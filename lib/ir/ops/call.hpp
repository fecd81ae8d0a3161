#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "ir/lower.hpp"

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

/// An elementwise operation of a record, on operands of one width.
Expr function_node(Program& program, const Record& record, const Record::Operation& operation,
                   const c10::OperatorHandle& handle, const std::vector<Expr>& operands);

/// The same on placed tensors.
std::vector<Placed> lower_as_function(Lowering& lowering);

/// Of the elementwise operation that the node is, such as "cos"; empty for any other node.
std::string called_name(const Node& node);

}  // namespace harmonium::detail
