#pragma once

#include "ir/evaluate.hpp"

namespace harmonium::detail {

/// A part of a program as a function of tensors, which can run on a few rows at a time, and again in the
/// backward pass.
class Subprogram {
 public:
  /// The part holds the nodes under `outputs` for which `inside` holds, down to the first that it fails for.
  Subprogram(std::shared_ptr<const Program> program, std::vector<Expr> outputs,
             const std::function<bool(const Node*)>& inside);

  /// The nodes whose values it must be given.
  const std::vector<const Node*>& given() const { return given_; }
  /// The size of its largest value, for one row.
  int64_t largest() const { return largest_; }
  /// The outputs, each with `rows` rows.
  std::vector<Tensor> operator()(c10::ArrayRef<Tensor> values, int64_t rows) const;

 private:
  std::shared_ptr<const Program> program_;
  std::vector<Expr> outputs_;
  std::vector<const Node*> given_;
  int64_t largest_ = 1;
};

}  // namespace harmonium::detail
