#include "structure/evaluate.hpp"

#include <torch/utils.h>

#include "structure/chain_gram.hpp"
#include "structure/project.hpp"
#include "util/arithmetic.hpp"

namespace harmonium::detail {
namespace {

Tensor as_tensor(const Index& index, const torch::TensorOptions& options) {
  return torch::tensor(index, options.dtype(torch::kLong));
}

Tensor gather_columns(const Tensor& x, const Index& index) {
  if (x.size(1) == 1) return x.expand({-1, std::ssize(index)});
  if (is_range(index)) return x.narrow(1, index.front(), std::ssize(index));
  return x.index_select(1, as_tensor(index, x.options()));
}

Tensor scatter_columns(const Tensor& x, const Index& index, int64_t width) {
  if (is_range(index)) return torch::constant_pad_nd(x, {index.front(), width - 1 - index.back()});
  return x.new_zeros({x.size(0), width}).index_add(1, as_tensor(index, x.options()), x);
}

}  // namespace

Tensor without_repeats(const Tensor& tensor) {
  Tensor compact = tensor;
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
    if (tensor.stride(axis) == 0 && tensor.size(axis) > 1) compact = compact.narrow(axis, 0, 1);
  }
  return compact;
}

Tensor Evaluator::operator()(const Expr& x) {
  if (x.node == nullptr) return torch::full({1, x.width}, x.scale, constants_.options);
  if (x.scale == 1) return value(x.node);
  auto& place = known(x.node)[{x.node, x.scale}];
  if (!place.defined())
    place = x.node->kind == Kind::shift ? shifted(*x.node, x.scale)
                                        : value(x.node) * torch::scalar_tensor(x.scale, constants_.options);
  return place;
}

Values& Evaluator::known(const Node* node) {
  return node->inputs == 0 ? constants_.computed.at(torch::GradMode::is_enabled() ? 1 : 0) : values_;
}

Tensor Evaluator::value(const Node* node) {
  auto& place = known(node)[{node, 1}];
  if (!place.defined()) place = compute(*node);
  return place;
}

Tensor Evaluator::shifted(const Node& node, double scale) {
  const auto* operand = node.operands[0];
  if (operand->kind == Kind::power && operand->number == 2)
    return squared(value(operand->operands[0]), scale, scale * node.number);
  return torch::add(torch::scalar_tensor(scale * node.number, constants_.options), value(operand), scale);
}

Tensor Evaluator::row_sums(const Node* node, const Tensor& weights) {
  if (node == nullptr) return weights.sum(1);
  const auto weighted = [&](const Node* part) {
    return weights.defined() ? weights * value(part) : value(part);
  };
  // A matrix-vector product takes a constant factor and the sum in one pass.
  const auto row_of_constants = [](const Node* part) { return part->inputs == 0 && part->height == 1; };
  if (weights.defined() && row_of_constants(node)) return weights.mv(value(node).squeeze(0));
  for (size_t k = 0; node->kind == Kind::multiply && k < 2; ++k) {
    if (row_of_constants(node->operands[k]))
      return weighted(node->operands[1 - k]).mv(value(node->operands[k]).squeeze(0));
  }
  return weighted(node).sum(1);
}

Tensor Evaluator::projected(const Node& node) {
  const auto* x = node.operands[0];
  const auto matrix = value(node.operands[1]);
  if (x->kind == Kind::filled && x->number == 1) return matrix.size(0) == 1 ? matrix : matrix.sum(0, true);
  const auto low = low_states_.find(x);
  return low != low_states_.end() ? project_states(value(x), low->second, matrix) : value(x).mm(matrix);
}

Tensor Evaluator::compute(const Node& node) {
  if (node.kind == Kind::shift) return shifted(node, 1);
  if (node.kind == Kind::project) return projected(node);
  if (node.kind == Kind::scatter && node.width == 1) return row_sums(node.operands[0]).unsqueeze(1);
  std::vector<Tensor> x;
  x.reserve(node.operands.size());
  for (const auto* operand : node.operands) x.push_back(value(operand));
  switch (node.kind) {
    case Kind::constant: {
      const auto tensor = without_repeats(constants_.recorded[node.slot]).to(constants_.options);
      const std::array shape{node.height, node.width};
      return tensor.sizes() == c10::IntArrayRef(shape) ? tensor : tensor.reshape(shape);
    }
    case Kind::filled:
      return torch::full({1, node.width}, node.number, constants_.options);
    case Kind::indicator:
      return torch::zeros({node.height, node.width}, constants_.options)
          .scatter_(1, as_tensor(node.index, constants_.options).unsqueeze(1), 1);
    case Kind::scale:
      return x[0] * node.number;
    case Kind::add:
      return torch::add(x[0], x[1], node.number);
    case Kind::multiply:
      return x[0] * x[1];
    case Kind::power:
      return node.number == 2 ? squared(x[0]) : x[0].pow(node.number);
    case Kind::elementwise:
      return (*node.call)(x, node.index);
    case Kind::gather:
      return gather_columns(x[0], node.index);
    case Kind::scatter:
      return scatter_columns(x[0], node.index, node.width);
    case Kind::transpose:
      return x[0].t();
    case Kind::diagonal:
      return x[0].diagonal().unsqueeze(0);
    case Kind::chain_gram:
      return chain_gram({x.begin(), x.begin() + node.slot}, {x.begin() + node.slot, x.end()});
    case Kind::shift:
    case Kind::project:
    case Kind::input:
      break;
  }
  throw std::logic_error("an input of the program was not set");
}

}  // namespace harmonium::detail
