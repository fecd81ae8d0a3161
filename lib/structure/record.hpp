#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>
#include <string>
#include <vector>

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// The operations that one evaluation of an energy ran, with composite ones (einsum, linear, matmul) opened
/// up into the primitives that they call.
struct Record {
  enum class Origin : uint8_t { input, state, computed, unknown };

  struct Value {
    Tensor tensor;
    Origin origin;
    bool overwritten = false;  ///< A later in-place operation changed `tensor`.
  };

  struct Operation {
    c10::OperatorHandle handle;
    std::string name;  ///< Without "aten::" or an in-place operation's underscore.
    std::vector<c10::IValue> arguments;
    std::vector<std::vector<size_t>> inputs;  ///< The values in each argument.
    std::vector<size_t> outputs;
    bool tracks_gradient;
  };

  std::vector<Value> values;  ///< The inputs come first, in order.
  std::vector<Operation> operations;
  size_t result = 0;

  /// Equal for records that differ at most in their tensors' contents.
  std::vector<uint64_t> fingerprint;
  /// The same without sizes, for comparing records of different numbers of rows.
  std::vector<uint64_t> outline;
};

/// `state` holds the tensors that may count as constants: the parameters and buffers.
Record record(const std::function<Tensor()>& evaluate, const std::vector<Tensor>& inputs,
              const std::vector<Tensor>& state);

}  // namespace harmonium::detail
