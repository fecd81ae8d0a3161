#include "formulas/translation.hpp"

#include "capture/inspect.hpp"
#include "ir/formula/python_call.hpp"
#include "ir/op.hpp"
#include "ir/ops/rules.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

/// In Python a constant of height 1 has one axis.
std::string reshaping(int64_t height, int64_t width) {
  return height == 1 ? ".reshape(-1)" : fmt::format(".reshape({}, {})", height, width);
}

Formula reshaped(Formula x, int64_t height, int64_t width) {
  if (x->extent.height == height) return x;
  if (x->extent.height == width && x->extent.width == height && std::min(height, width) == 1)
    return transposed(x);
  return whole_of("reshape", {x}, "$0" + reshaping(height, width), height, width);
}

Call recorded_call(const Record& record, const Record::Operation& operation) {
  const auto handle = out_of_place(operation);
  if (!handle || operation.name == "reread" || operation.name == "as_strided")
    throw Obstacle(fmt::format("'{}' depends on how a constant is stored", operation.name));
  return call_of(record, operation, *handle);
}

}  // namespace

Formula Translation::operator()(const Expr& x) {
  if (x.node == nullptr) return algebra_.number(x.scale, x.width);
  const auto& node = *x.node;
  if (!known_.contains(&node)) {
    const auto slot = slot_of(node);
    known_.emplace(&node, slot ? recorded(*slot, node.height, node.width)
                               : node.op->formula(node, algebra_, (*this)(node.op->shown(node))));
  }
  return x.scale * known_.at(&node);
}

Formulas Translation::operator()(const std::vector<Expr>& values) {
  Formulas formulas;
  for (const auto& value : values) formulas.push_back((*this)(value));
  return formulas;
}

Formula Translation::recorded(size_t id, int64_t height, int64_t width) {
  const auto& tensor = parameters_.record.values[id].tensor;
  if (tensor.is_complex() || tensor.layout() != torch::kStrided)
    throw Obstacle("a complex or sparse constant has no formula");
  const auto* operation = parameters_.maker(id);
  if (operation == nullptr) return from_outside(id, height, width);
  const auto defined = parameters_.definition(id, height, width);
  return defined ? (*this)(*defined) : foreign(*operation, id, height, width);
}

Formula Translation::from_outside(size_t id, int64_t height, int64_t width) {
  const auto& value = parameters_.record.values[id];
  for (const auto& [name, tensor] : state_) {
    if (!tensor.is_same(value.tensor)) continue;
    if (height > 1 && width == 1) return transposed(from_outside(id, 1, height));
    const bool as_it_is =
        tensor.sizes() == c10::IntArrayRef(height == 1 ? Index{width} : Index{height, width});
    return algebra_.make(
        {.op = Symbolic::Op::leaf,
         .extent = {false, height, width},
         .label = {name, true},
         .python = fmt::format("p[{}]{}", python_string(name), as_it_is ? "" : reshaping(height, width))});
  }
  if (value.origin == Record::Origin::input || value.overwritten)
    throw Obstacle("a constant is changed in place");
  const auto entries = without_repeats(value.tensor).detach().to(torch::kCPU, torch::kDouble).contiguous();
  const auto* first = entries.const_data_ptr<double>();
  return reshaped(algebra_.literal({first, first + entries.numel()}), height, width);
}

Formula Translation::foreign(const Record::Operation& operation, size_t id, int64_t height, int64_t width) {
  const auto call = recorded_call(parameters_.record, operation);
  const auto shape_of = [&](size_t value) {
    return c10::IntArrayRef(parameters_.record.values[value].shape).vec();
  };
  Formulas operands;
  std::vector<std::string> arguments;
  for (const auto& ids : operation.inputs) {
    for (const auto operand : ids) {
      const auto full = shape_of(operand), own = parameters_.compact_shape(operand);
      if (reads_shape_only(operation) || c10::multiply_integers(full) == 0) {
        arguments.push_back(fmt::format("zeros({})", python_tuple(full)));
        continue;
      }
      arguments.push_back(fmt::format("${}.reshape({}){}", operands.size(), python_tuple(own),
                                      own == full ? "" : fmt::format(".expand{}", python_tuple(full))));
      operands.push_back((*this)(parameters_.constant(operand, 1, c10::multiply_integers(own))));
    }
  }
  const auto output = std::ranges::find(operation.outputs, id) - operation.outputs.begin();
  auto python = fmt::format("({})({})", python_lambda(call, output), fmt::join(arguments, ", "));
  if (const auto own = parameters_.compact_shape(id); own != shape_of(id))
    python += fmt::format("[:{}]", fmt::join(own, ", :"));
  Symbolic form{.op = Symbolic::Op::whole,
                .extent = {false, height, width},
                .label = {name_of(call)},
                .python = python + reshaping(height, width)};
  for (const auto& operand : operands) form.operands.push_back(operand.form);
  return algebra_.make(form);
}

}  // namespace harmonium::detail
