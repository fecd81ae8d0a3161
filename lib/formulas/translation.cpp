#include "formulas/translation.hpp"

#include <ranges>

#include "structure/formula/python_call.hpp"
#include "structure/inspect.hpp"
#include "structure/program/kind.hpp"
#include "structure/rules/rules.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

Index without_ones(Index shape) {
  std::erase(shape, 1);
  return shape;
}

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

Translation::Translation(Algebra& algebra, const Record& record, NamedTensors state)
    : algebra_(algebra), record_(record), state_(std::move(state)) {
  for (const auto& operation : record.operations) {
    for (const auto id : operation.outputs) makers_.emplace(id, &operation);
  }
}

Formula Translation::operator()(const Expr& x) {
  if (x.node == nullptr) return algebra_.number(x.scale, x.width);
  const auto nodes = nodes_under({x}, [&](const Node* node) { return !known_.contains(node); });
  for (const auto* node : std::views::reverse(nodes)) {
    if (known_.contains(node)) continue;
    Formulas operands;
    for (const auto* operand : node->operands) operands.push_back(known_.at(operand));
    const auto slot = slot_of(*node);
    known_[node] =
        slot ? constant(*slot, node->height, node->width) : node->kind->formula(*node, algebra_, operands);
  }
  return x.scale * known_.at(x.node);
}

Index Translation::compact_shape(size_t id) const {
  auto shape = shape_of(id);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = record_.values[id].strides[axis] == 0 ? 1 : shape[axis];
  return shape;
}

Formula Translation::constant(size_t id, int64_t height, int64_t width) {
  if (const auto known = constants_.find({id, height}); known != constants_.end()) return known->second;
  Formula result;
  if (!makers_.contains(id) || makers_.at(id)->name.starts_with("lift_fresh")) {
    result = from_outside(id, height, width);
  } else {
    const auto& operation = *makers_.at(id);
    if (const auto uniform = uniform_value(operation)) {
      result = spread(algebra_.number(*uniform), height, width);
    } else if (record_.values[id].tensor.is_floating_point()) {
      result = linear(operation, id, height, width);
      if (!result) result = entrywise(operation, id, height, width);
    }
    if (!result) result = foreign(operation, id, height, width);
  }
  return constants_[{id, height}] = result;
}

Formula Translation::from_outside(size_t id, int64_t height, int64_t width) {
  const auto& value = record_.values[id];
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

Formula Translation::linear(const Record::Operation& operation, size_t id, int64_t height, int64_t width) {
  static const std::set<std::string> keep_order{"alias",        "clone",     "detach", "expand",
                                                "squeeze",      "unsqueeze", "view",   "_reshape_alias",
                                                "_unsafe_view", "_to_copy"};
  const auto& name = operation.name;
  if (operands_of(operation).empty()) return {};
  const auto first = operands_of(operation).front();
  const auto from = compact_shape(first);
  const bool same_count = c10::multiply_integers(from) == height * width;
  const bool reorders = name == "t" || name == "transpose" || name == "permute";
  if (same_count && (keep_order.contains(name) || (reorders && without_ones(from).size() < 2)))
    return constant(first, height, width);
  if (name == "sum" && height * width == 1 && from.size() != 2 && from == shape_of(first))
    return total(constant(first, 1, c10::multiply_integers(from)));
  if (from.size() != 2 || from != shape_of(first)) return {};
  const auto matrix = [&] { return constant(first, from[0], from[1]); };
  if (reorders && record_.values[id].strides != record_.values[first].strides)
    return reshaped(transposed(matrix()), height, width);
  if (name == "diagonal" && from[0] == from[1] && from[0] > 1 && operation.number("offset") == 0)
    return reshaped(algebra_.make({Symbolic::Op::diagonal, {false, 1, from[0]}, {matrix().form}}), height,
                    width);
  if (name == "sum") {
    const auto axes = axes_of(record_, operation);
    auto sums = matrix();
    for (const auto axis : axes) sums = axis == 0 ? folded(sums) : total(sums);
    return reshaped(sums, height, width);
  }
  if (name != "mm" && name != "mv") return {};
  const auto second = operation.inputs[1].front();
  if (compact_shape(second) != shape_of(second)) return {};
  return reshaped(matmul(matrix(), constant(second, from[1], height * width / from[0])), height, width);
}

Formula Translation::entrywise(const Record::Operation& operation, size_t id, int64_t height, int64_t width) {
  const auto form = rule_for(record_, operation).form;
  if (form != Form::arithmetic && form != Form::function) return {};
  const auto shape = compact_shape(id);
  // A matrix is worked in its own shape, so that its rows and columns can be broadcast.
  const auto [high, wide] =
      shape.size() == 2 && shape[0] > 1 ? std::pair(shape[0], shape[1]) : std::pair(height, width);
  Formulas x;
  for (const auto operand : operands_of(operation)) {
    auto own = compact_shape(operand);
    if (own.size() > shape.size()) return {};
    own.insert(own.begin(), shape.size() - own.size(), 1);
    const bool single = without_ones(own).empty(), broadcast = shape == Index{high, wide};
    if (!single && !broadcast && own != shape) return {};
    x.push_back(single      ? constant(operand, 1, 1)
                : broadcast ? constant(operand, own[0], own[1])
                            : constant(operand, high, wide));
  }
  if (x.empty()) return {};
  const auto& name = operation.name;
  const auto argument = [&](size_t position) {
    return operation.inputs[position].empty()
               ? algebra_.number(operation.arguments[position].toScalar().toDouble())
               : x[position == 0 ? 0 : x.size() - 1];
  };
  static const std::map<std::string, double> powers{{"sqrt", 0.5}, {"rsqrt", -0.5}, {"reciprocal", -1}};
  const double alpha = operation.number("alpha").value_or(1);
  const auto result = name == "neg"           ? -x[0]
                      : powers.contains(name) ? raised_to(x[0], powers.at(name))
                      : name == "pow"         ? raised_to(x[0], operation.number("exponent").value_or(1))
                      : name == "add"         ? x[0] + alpha * argument(1)
                      : name == "sub"         ? x[0] - alpha * argument(1)
                      : name == "rsub"        ? argument(1) - alpha * x[0]
                      : name == "mul"         ? x[0] * argument(1)
                      : name == "div"         ? x[0] / argument(1)
                                              : function_of(recorded_call(record_, operation), x);
  return reshaped(spread(result, high, wide), height, width);
}

Formula Translation::foreign(const Record::Operation& operation, size_t id, int64_t height, int64_t width) {
  const auto call = recorded_call(record_, operation);
  Formulas operands;
  std::vector<std::string> arguments;
  for (const auto& ids : operation.inputs) {
    for (const auto operand : ids) {
      const auto full = shape_of(operand), own = compact_shape(operand);
      if (reads_shape_only(operation) || c10::multiply_integers(full) == 0) {
        arguments.push_back(fmt::format("zeros({})", python_tuple(full)));
        continue;
      }
      arguments.push_back(fmt::format("${}.reshape({}){}", operands.size(), python_tuple(own),
                                      own == full ? "" : fmt::format(".expand{}", python_tuple(full))));
      operands.push_back(constant(operand, 1, c10::multiply_integers(own)));
    }
  }
  const auto output = std::ranges::find(operation.outputs, id) - operation.outputs.begin();
  auto python = fmt::format("({})({})", python_lambda(call, output), fmt::join(arguments, ", "));
  if (const auto own = compact_shape(id); own != shape_of(id))
    python += fmt::format("[:{}]", fmt::join(own, ", :"));
  Symbolic form{.op = Symbolic::Op::whole,
                .extent = {false, height, width},
                .label = {name_of(call)},
                .python = python + reshaping(height, width)};
  for (const auto& operand : operands) form.operands.push_back(operand.form);
  return algebra_.make(form);
}

}  // namespace harmonium::detail
