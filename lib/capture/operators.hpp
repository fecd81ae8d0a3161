#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>

namespace harmonium::detail {

/// How a record takes one of LibTorch's operators.
struct KnownOperator {
  c10::OperatorHandle handle;
  /// Arithmetic with a number is recorded as the same operation on a tensor that wraps the number.
  c10::OperatorHandle recorded;
  bool wraps_number;
  std::string name;   ///< Without "aten::" or an in-place operation's underscore.
  bool is_composite;  ///< Whether it only calls others.
  bool stays_whole;   ///< Whether it is one step of a record even so.
};

/// Null for a call that is no operator's. It lasts until the thread's next call of this function.
const KnownOperator* known_operator(const at::RecordFunction& call);

}  // namespace harmonium::detail
