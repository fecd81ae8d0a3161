#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/edge.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// The operations that one evaluation of an energy ran, with composite ones (einsum, linear, matmul) opened
/// up into the primitives that they call.
struct Record {
  enum class Origin : uint8_t { input, state, computed, unknown };

  /// A plain number in arithmetic is a value too. One that has been seen to change is an input of the
  /// program.
  enum class Number : uint8_t { none, fixed, varying };

  struct Value {
    Tensor tensor;
    Origin origin;
    // Where its entries lay in their storage, which an in-place transpose could change later.
    c10::DimVector shape{};
    c10::DimVector strides{};
    int64_t offset = 0;
    Number number = Number::none;
    bool overwritten = false;  ///< A later in-place operation changed `tensor`.
    /// Whether autograd followed it when it was first read with gradients enabled; empty if it never was.
    std::optional<bool> tracked{};
    /// For a result of a custom autograd function: its place in the graph, and the number of operations that
    /// had been recorded when it was first read as such.
    torch::autograd::Edge custom{};
    size_t custom_since = 0;
  };

  /// Reading a tensor after a write through another view of it is an operation too, "reread". Its inputs are
  /// the values that were put in the storage, oldest first.
  struct Operation {
    c10::OperatorHandle handle;
    std::string name;  ///< Without "aten::" or an in-place operation's underscore.
    std::vector<c10::IValue> arguments;
    std::vector<std::vector<size_t>> inputs;  ///< The values in each argument.
    std::vector<size_t> outputs;
    bool tracks_gradient;

    /// The argument of this name, or None.
    c10::IValue named(const char* argument) const;
    std::optional<double> number(const char* argument) const;
  };

  std::vector<Value> values;  ///< The inputs come first, in order.
  std::vector<Operation> operations;
  size_t result = 0;

  std::vector<double> numbers;  ///< The contents of the values that are numbers, in order.
  /// Equal for records that differ at most in their tensors' contents, and in varying numbers of one sign.
  std::vector<uint64_t> fingerprint;
  /// The same without sizes, for comparing records of different numbers of rows.
  std::vector<uint64_t> outline;
};

/// `state` holds the tensors that may count as constants: the parameters and buffers. `before_write` is shown
/// each tensor from outside that is about to be written to. A record that is being made around this one gets
/// its operations too, as when an energy calls another model. `varying` says which of its `numbers` are.
Record record(const std::function<Tensor()>& evaluate, const std::vector<Tensor>& inputs,
              const std::vector<Tensor>& state, const std::function<void(const Tensor&)>& before_write = {},
              const std::vector<bool>& varying = {});

/// Whether this thread is making a record.
bool is_recording();

class Recorder;

/// While it lives, the records that are being made see nothing of this thread's work.
class Unrecorded {
 public:
  Unrecorded();
  Unrecorded(const Unrecorded&) = delete;
  Unrecorded& operator=(const Unrecorded&) = delete;
  ~Unrecorded();

 private:
  Recorder* outer_;
};

/// While it lives, a tensor from outside is the library's own table, and counts as a constant in any record.
class OwnTables {
 public:
  OwnTables();
  OwnTables(const OwnTables&) = delete;
  OwnTables& operator=(const OwnTables&) = delete;
  ~OwnTables();

 private:
  bool outer_;
};

/// The defined tensors in an argument or a result, which may be a list.
c10::SmallVector<Tensor, 2> tensors_in(const c10::IValue& value);
/// Whether two tensors are the same entries of the same storage.
bool same_view(const Tensor& a, const Tensor& b);

}  // namespace harmonium::detail
