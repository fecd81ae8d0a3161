#pragma once

#include "ir/program.hpp"

namespace harmonium::detail {

/// Σⱼ aⱼ·bⱼ. The constant factors of both are multiplied first.
Expr inner_product_of(Program& program, const Expr& a, const Expr& b);

/// The node as a factor times its operand, if it only scales that.
Expr without_scaling(const Node* node);

/// Whether the node is the product of its two operands.
bool is_product(const Node& node);

/// Whether `x` is a positive number, or one plus a square.
bool is_surely_positive(const Expr& x);

}  // namespace harmonium::detail
