#pragma once

#include <memory>

#include "capture/record.hpp"

namespace harmonium::detail {

/// A copy of `x` with the same strides and no history, which later writes to `x` do not reach.
Tensor snapshot(const Tensor& x);

/// Copies of the tensors from outside that some records read and that need gradients.
struct OutsideTensors {
  /// Makes it the first time. It is a leaf that needs a gradient.
  Tensor copy_of(const Tensor& original);

  std::vector<Tensor> originals;
  std::vector<Tensor> copies;
};

/// A record as a function, which runs the same operations on other inputs of the same shapes, under autograd.
/// It owns all else that they read, so nothing that happens to the model afterwards changes it. A custom
/// autograd function keeps its backward pass, which is recorded too.
///
/// What was computed through a raw pointer is not in a record, so the caller must check the result.
class Replay {
 public:
  /// May put another tensor in the place of a recorded value, as it is made.
  using Intervention = std::function<Tensor(size_t id, const Tensor& value)>;

  /// The record's inputs must have needed gradients. Its graph is used up.
  Replay(const Record& record, OutsideTensors& outside);

  /// Throws where the record does not hold enough, as may the backward pass of the result.
  Tensor operator()(const std::vector<Tensor>& inputs, const Intervention& intervene = {}) const;

 private:
  /// The results of a custom function, which get its backward pass once its own operations have run.
  struct CustomCall {
    std::vector<size_t> inputs;  ///< That need gradients.
    std::vector<size_t> outputs;
    std::vector<size_t> saved;  ///< What the backward pass reads.
    /// From the outputs' gradients and `saved` to the inputs' gradients, flat and joined. Null if it cannot
    /// be replayed.
    std::shared_ptr<const Replay> backward;
  };
  struct CustomNode;

  /// `depth` counts the backward passes that the record lies in.
  Replay(const Record& record, std::vector<size_t> inputs, OutsideTensors& outside, int depth);
  void add_custom_calls(const Record& record, OutsideTensors& outside, int depth);
  void keep_needed(const Record& record, OutsideTensors& outside, int depth);

  std::vector<size_t> inputs_;
  std::vector<Tensor> values_;  // By id; defined for the constants.
  /// In order, by their place in the record. Their own tensors are dropped.
  std::map<size_t, Record::Operation> operations_;
  std::multimap<size_t, CustomCall> custom_calls_;  // By the operation that they come before.
  size_t result_;
  bool complete_ = true;
};

}  // namespace harmonium::detail
