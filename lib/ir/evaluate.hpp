#pragma once

#include <array>

#include "ir/program.hpp"

namespace harmonium::detail {

using Values = std::map<const Node*, Tensor>;

/// What a program reads of the present parameters, and what has been computed from that alone.
struct Constants {
  std::shared_ptr<const Program> program;  ///< For a backward pass that runs a part of it again.
  std::vector<Tensor> recorded;            ///< By slot.
  torch::TensorOptions options;
  std::array<Values, 2> computed{};  ///< By an `Evaluator`, without and with gradients.
  std::map<const void*, std::shared_ptr<const void>> kept{};  ///< By each tape, without gradients.
};

/// The shape of a node's tensor.
c10::DimVector shape_of(const Node& node, int64_t rows);

/// Runs nodes as LibTorch's operations, under autograd if that is on. It computes each at most once, and only
/// when it is asked for.
class Evaluator {
 public:
  Evaluator(Constants& constants, int64_t rows, Generator* draws = nullptr)
      : generator(draws), constants_(constants), rows_(rows) {}

  void set(const Expr& x, const Tensor& value) { known(x.node)[x.node] = value; }

  /// The value, with one row if it is a constant.
  Tensor operator()(const Expr& x);
  /// The value, [rows, width].
  Tensor rows(const Expr& x) { return x.is_constant() ? (*this)(x).expand({rows_, -1}) : (*this)(x); }
  Tensor value(const Node* node);
  /// The values of a node's operands, shaped to broadcast along its height.
  std::vector<Tensor> operands(const Node& node);

  int64_t row_count() const { return rows_; }
  const torch::TensorOptions& options() const { return constants_.options; }
  const Tensor& recorded(size_t slot) const { return constants_.recorded[slot]; }
  const std::shared_ptr<const Program>& program() const { return constants_.program; }

  Generator* generator;  ///< For the draws of a sampler's sweep.

 private:
  Values& known(const Node* node);

  Constants& constants_;
  int64_t rows_;
  Values values_;
};

}  // namespace harmonium::detail
