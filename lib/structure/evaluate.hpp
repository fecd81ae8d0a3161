#pragma once

#include <array>

#include "structure/program.hpp"

namespace harmonium::detail {

/// `tensor` with each expanded axis cut back to one entry.
Tensor without_repeats(const Tensor& tensor);

/// By node and scale.
using Values = std::map<std::pair<const Node*, double>, Tensor>;

/// A program's constants for the present parameters, each computed at most once.
struct Constants {
  std::vector<Tensor> recorded;  ///< By slot.
  torch::TensorOptions options;
  std::array<Values, 2> computed{};  ///< Without and with gradients.
};

/// Runs a program on one batch, computing each node at most once and only when it is asked for.
class Evaluator {
 public:
  Evaluator(Constants& constants, int64_t rows) : constants_(constants), rows_(rows) {}

  void set(const Expr& input, const Tensor& value) { values_[{input.node, 1}] = value; }
  /// Says that an input is likely to hold only `low` and 1, which makes its projections cheaper.
  void expect_states(const Expr& input, double low) { low_states_[input.node] = low; }

  /// The value, with one row if it is a constant.
  Tensor operator()(const Expr& x);
  /// The value, [rows, width].
  Tensor rows(const Expr& x) { return x.is_constant() ? (*this)(x).expand({rows_, -1}) : (*this)(x); }
  /// Σⱼ weightsⱼ·nodeⱼ in each row, [rows or 1], for weights of its width. Undefined weights, and a null
  /// node, count as 1.
  Tensor row_sums(const Node* node, const Tensor& weights = {});

 private:
  Values& known(const Node* node);
  Tensor value(const Node* node);
  /// scale·(operand + number), in one pass.
  Tensor shifted(const Node& node, double scale);
  Tensor projected(const Node& node);
  Tensor compute(const Node& node);

  Constants& constants_;
  int64_t rows_;
  Values values_;
  std::map<const Node*, double> low_states_;
};

}  // namespace harmonium::detail
