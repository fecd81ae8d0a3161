#pragma once

#include <ATen/core/ivalue.h>

#include <functional>

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// The outermost calls of LibTorch that an evaluation makes, with their arguments. Checking that it makes
/// them again is several times quicker than a new record, since a call that reads the rows is not run: it
/// gets the result that it had the first time. Calls on the parameters alone run as usual.
class CallTrace {
 public:
  using Evaluation = std::function<Tensor()>;

  /// Null if the evaluation reads a value out, or writes what follows from `rows` into anything else.
  static std::unique_ptr<const CallTrace> of(const Evaluation& evaluate, std::vector<Tensor> rows);
  bool is_repeated_by(const Evaluation& evaluate) const;
  /// Lets the rest of any evaluation that this thread is tracing run as usual, and count as different.
  static void give_up();

 private:
  class Run;

  std::vector<Tensor> rows_;
  std::vector<uint64_t> facts_;
  std::vector<std::vector<c10::IValue>> results_;  // Of the calls that read the rows.
  std::vector<Tensor> outside_;  // Kept, so that no other tensor gets one of their addresses.
};

}  // namespace harmonium::detail
