#pragma once

#include "structure/program/evaluate.hpp"

namespace harmonium::detail {

/// Σⱼ nodeⱼ along the width.
Tensor row_sums(Evaluator& evaluate, const Node* node);

/// Σⱼ aⱼ·bⱼ. The constant factors of both are multiplied first, and then taken in the same pass as the sum.
Expr inner_product_of(Program& program, const Expr& a, const Expr& b);

/// The node as a factor times its operand, if it only scales that.
Expr without_scaling(const Node* node);

/// The parts of a node that adds two values, or a value and a number; otherwise none.
std::vector<Expr> addends_of(const Node& node);

/// Whether the node is the product of its two operands.
bool is_product(const Node& node);

/// The node's operand if it squares that, or else null.
const Node* base_of_square(const Node& node);

}  // namespace harmonium::detail
