#pragma once

#include "structure/program/evaluate.hpp"
#include "structure/rules/sum_of_products.hpp"

namespace harmonium::detail {

/// Adds up values of a program along their widths. The sums and products at the top of each value that have
/// not been computed yet never are: they become the terms of one `sum_of_products`.
class RowTotal {
 public:
  explicit RowTotal(Evaluator& evaluate) : evaluate_(evaluate) {}

  /// Adds Σⱼ xⱼ·Π weightsⱼ. The weights broadcast to [rows, width of x], and x is no fan.
  RowTotal& add(const Expr& x, std::vector<Tensor> weights = {});
  /// [rows].
  Tensor sums() const { return sum_of_products(terms_, evaluate_.row_count(), evaluate_.options()); }

 private:
  bool is_open(const Node* node) const {
    return node != nullptr && node->inputs != 0 && !evaluate_.knows(node);
  }
  /// Appends the node as at most `room` factors.
  void factorise(const Node* node, size_t room, std::vector<Tensor>& factors);

  Evaluator& evaluate_;
  std::vector<SummedProduct> terms_;
};

}  // namespace harmonium::detail
