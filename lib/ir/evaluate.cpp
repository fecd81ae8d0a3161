#include "ir/evaluate.hpp"

#include <torch/utils.h>

#include "capture/record.hpp"
#include "ir/op.hpp"

namespace harmonium::detail {

c10::DimVector shape_of(const Node& node, int64_t rows) {
  if (node.is_batched()) return {rows, node.height, node.width};
  return {node.has_rows() ? rows : node.height, node.width};
}

Tensor Evaluator::operator()(const Expr& x) {
  if (x.node == nullptr) return torch::full({1, x.width}, x.scale, constants_.options);
  return x.scale == 1 ? value(x.node) : value(x.node) * x.scale;
}

Values& Evaluator::known(const Node* node) {
  return node->inputs == 0 ? constants_.computed.at(torch::GradMode::is_enabled() ? 1 : 0) : values_;
}

Tensor Evaluator::value(const Node* node) {
  auto& place = known(node)[node];
  const OwnTables of_the_nodes;
  if (!place.defined()) place = node->op->evaluate(*node, *this);
  return place;
}

std::vector<Tensor> Evaluator::operands(const Node& node) {
  std::vector<Tensor> values;
  values.reserve(node.operands.size());
  for (const auto* operand : node.operands) {
    const bool lacks_height = node.height > 1 && operand->inputs != 0 && operand->height == 1;
    values.push_back(lacks_height ? value(operand).unsqueeze(1) : value(operand));
  }
  return values;
}

}  // namespace harmonium::detail
