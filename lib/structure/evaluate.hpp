#pragma once

#include <array>

#include "structure/program.hpp"

namespace harmonium::detail {

/// `tensor` with each expanded axis cut back to one entry.
Tensor without_repeats(const Tensor& tensor);

/// A program's constants for the present parameters, each computed at most once.
struct Constants {
  std::vector<Tensor> recorded;  ///< By slot.
  torch::TensorOptions options;
  std::array<std::map<const Node*, Tensor>, 2> computed{};  ///< Without and with gradients.
};

/// Runs a program on one batch, computing each node at most once and only when it is asked for.
class Evaluator {
 public:
  Evaluator(Constants& constants, int64_t rows) : constants_(constants), rows_(rows) {}

  void set(const Expr& input, const Tensor& value) { values_[input.node] = value; }

  /// The value, with one row if it is a constant.
  Tensor operator()(const Expr& x);
  /// The value, [rows, width].
  Tensor rows(const Expr& x) { return x.is_constant() ? (*this)(x).expand({rows_, -1}) : (*this)(x); }

 private:
  Tensor value(const Node* node);
  Tensor compute(const Node& node);

  Constants& constants_;
  int64_t rows_;
  std::map<const Node*, Tensor> values_;
};

}  // namespace harmonium::detail
