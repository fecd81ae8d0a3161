#include "structure/program/evaluate.hpp"

#include <torch/utils.h>

#include "structure/program/kind.hpp"
#include "structure/record.hpp"

namespace harmonium::detail {

Tensor Evaluator::operator()(const Expr& x) {
  if (x.node == nullptr) return torch::full({1, x.width}, x.scale, constants_.options);
  if (x.scale == 1) return value(x.node);
  auto& place = known(x.node)[{x.node, x.scale}];
  const OwnTables of_the_nodes;
  if (!place.defined()) place = x.node->kind->evaluate_scaled(*x.node, *this, x.scale);
  return place;
}

Values& Evaluator::known(const Node* node) {
  return node->inputs == 0 ? constants_.computed.at(torch::GradMode::is_enabled() ? 1 : 0) : values_;
}

Tensor Evaluator::value(const Node* node) {
  auto& place = known(node)[{node, 1}];
  const OwnTables of_the_nodes;
  if (!place.defined()) place = node->kind->evaluate(*node, *this);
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

std::optional<double> Evaluator::low_state(const Node* node) const {
  const auto found = low_states_.find(node);
  return found == low_states_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace harmonium::detail
