#include "structure/evaluate.hpp"

#include <torch/utils.h>

#include "structure/chain_gram.hpp"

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
  if (width == 1) return x.sum(1, true);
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
  return x.scale == 1 ? value(x.node) : value(x.node) * x.scale;
}

Tensor Evaluator::value(const Node* node) {
  auto& known = node->inputs == 0 ? constants_.computed.at(torch::GradMode::is_enabled() ? 1 : 0) : values_;
  auto& place = known[node];
  if (!place.defined()) place = compute(*node);
  return place;
}

Tensor Evaluator::compute(const Node& node) {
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
    case Kind::shift:
      return x[0] + node.number;
    case Kind::add:
      return torch::add(x[0], x[1], node.number);
    case Kind::multiply:
      return x[0] * x[1];
    case Kind::power:
      return x[0].pow(node.number);
    case Kind::elementwise:
      return (*node.call)(x, node.index);
    case Kind::project:
      return x[0].mm(x[1]);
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
    case Kind::input:
      break;
  }
  throw std::logic_error("an input of the program was not set");
}

}  // namespace harmonium::detail
