#pragma once

#include "structure/program/evaluate.hpp"

namespace harmonium::detail {

/// Σⱼ weightsⱼ·nodeⱼ along the width, for weights of that width. Undefined weights, and a null node, count as
/// 1.
Tensor row_sums(Evaluator& evaluate, const Node* node, const Tensor& weights = {});

/// Whether the node is the product of its two operands.
bool is_product(const Node& node);

}  // namespace harmonium::detail
