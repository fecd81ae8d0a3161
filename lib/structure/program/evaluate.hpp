#pragma once

#include <array>

#include "structure/program/program.hpp"

namespace harmonium::detail {

/// By node and scale.
using Values = std::map<std::pair<const Node*, double>, Tensor>;

/// A program's constants for the present parameters, each computed at most once.
struct Constants {
  std::shared_ptr<const Program> program;  ///< For a backward pass that runs a part of it again.
  std::vector<Tensor> recorded;            ///< By slot.
  torch::TensorOptions options;
  std::array<Values, 2> computed{};  ///< Without and with gradients.
};

/// Runs a program on one batch, computing each node at most once and only when it is asked for.
class Evaluator {
 public:
  Evaluator(Constants& constants, int64_t rows) : constants_(constants), rows_(rows) {}

  void set(const Expr& x, const Tensor& value) { known(x.node)[{x.node, 1}] = value; }
  /// Says that an input is likely to hold only `low` and 1, which makes its projections cheaper.
  void expect_states(const Expr& input, double low) { low_states_[input.node] = low; }

  /// The value, with one row if it is a constant.
  Tensor operator()(const Expr& x);
  /// The value, [rows, width].
  Tensor rows(const Expr& x) { return x.is_constant() ? (*this)(x).expand({rows_, -1}) : (*this)(x); }
  Tensor value(const Node* node);
  /// Whether a value that depends on an input has been set or computed.
  bool knows(const Node* node) const { return values_.contains({node, 1}); }
  /// The values of a node's operands, shaped to broadcast along its height.
  std::vector<Tensor> operands(const Node& node);

  std::optional<double> low_state(const Node* node) const;
  int64_t row_count() const { return rows_; }
  const torch::TensorOptions& options() const { return constants_.options; }
  const Tensor& recorded(size_t slot) const { return constants_.recorded[slot]; }
  const std::shared_ptr<const Program>& program() const { return constants_.program; }

 private:
  Values& known(const Node* node);

  Constants& constants_;
  int64_t rows_;
  Values values_;
  std::map<const Node*, double> low_states_;
};

}  // namespace harmonium::detail
