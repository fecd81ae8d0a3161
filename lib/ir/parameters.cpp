#include "ir/parameters.hpp"

#include "capture/inspect.hpp"
#include "ir/ops/call.hpp"
#include "ir/ops/joins.hpp"
#include "ir/ops/rules.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

/// The size and the stride of each axis along which a value varies.
std::vector<std::pair<int64_t, int64_t>> varying_axes(const Record::Value& value) {
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (size_t axis = 0; axis < value.shape.size(); ++axis) {
    if (value.shape[axis] > 1 && value.strides[axis] != 0)
      axes.emplace_back(value.shape[axis], value.strides[axis]);
  }
  return axes;
}

bool is_plain(const Record::Value& value) {
  return value.tensor.layout() == torch::kStrided && !value.tensor.is_complex() && value.tensor.numel() > 0;
}

}  // namespace

ParameterExpressions::ParameterExpressions(Program& target, const Record& source)
    : program(target), record(source), makers_(producers_of(source)) {}

Index ParameterExpressions::compact_shape(size_t id) const {
  const auto& value = record.values[id];
  Index shape(value.shape.begin(), value.shape.end());
  for (size_t axis = 0; axis < value.strides.size(); ++axis)
    shape[axis] = value.strides[axis] == 0 ? 1 : shape[axis];
  return shape;
}

bool ParameterExpressions::stays_leaf(size_t id) const {
  const auto* operation = makers_[id];
  if (operation == nullptr || !operation->tracks_gradient || has(*operation, Trait::detaches)) return true;
  // In C++, `1 - x` fills a new tensor and then subtracts in place.
  const auto is_uniform = [&](size_t other) {
    return makers_[other] != nullptr && uniform_value(*makers_[other]);
  };
  const auto& rule = rule_for(record, *operation);
  const bool is_free = rule.form == Form::view && rule.on_matrices == nullptr;
  const auto is_awkward = [&](size_t other) {
    const auto& value = record.values[other];
    return (value.overwritten && !is_uniform(other)) ||
           (!is_free &&
            c10::multiply_integers(compact_shape(other)) > threshold(Threshold::largest_expression));
  };
  const auto& value = record.values[id];
  return value.tensor.dtype() != record.values.front().tensor.dtype() || value.custom.is_valid() ||
         has_hooks(value.tensor) || is_awkward(id) ||
         std::ranges::any_of(operands_of(*operation), is_awkward);
}

Expr ParameterExpressions::constant(size_t id, int64_t height, int64_t width) {
  const auto& value = record.values[id];
  // A zero stays a leaf, so that what it multiplies still gets a gradient, of zero.
  if (value.number == Record::Number::fixed && value.tensor.item<double>() != 0)
    return number(value.tensor.item<double>(), 1);
  if (const auto known = known_.find({id, height}); known != known_.end()) return known->second;
  const auto defined = stays_leaf(id) ? std::nullopt : definition(id, height, width);
  return known_[{id, height}] = defined ? *defined : program.constant(id, height, width);
}

std::optional<Expr> ParameterExpressions::matrix(size_t id) {
  const auto shape = compact_shape(id);
  if (shape.size() > 2 || c10::IntArrayRef(shape) != record.values[id].shape) return std::nullopt;
  return constant(id, shape.size() == 2 ? shape[0] : 1, shape.empty() ? 1 : shape.back());
}

std::optional<Expr> ParameterExpressions::definition(size_t id, int64_t height, int64_t width) {
  const auto* operation = makers_[id];
  if (operation == nullptr) return std::nullopt;
  if (const auto uniform = uniform_value(*operation))
    return program.repeat(number(*uniform, width), false, height);
  const auto operands = operands_of(*operation);
  if (operands.empty() || !record.values[id].tensor.is_floating_point() || !out_of_place(*operation) ||
      operation->handle.hasTag(at::Tag::nondeterministic_seeded) ||
      !std::ranges::all_of(operands, [&](size_t operand) { return is_plain(record.values[operand]); }))
    return std::nullopt;
  const auto& rule = rule_for(record, *operation);
  if (rule.on_matrices != nullptr) {
    const auto result = rule.on_matrices(*this, *operation);
    return result ? std::optional(reshaped(program, *result, height, width)) : result;
  }
  if (rule.form == Form::view || rule.form == Form::copy) return rearranged(id, height, width);
  return rule.combine != nullptr || rule.form == Form::function ? entrywise(id, height, width) : std::nullopt;
}

Expr reshaped(Program& program, const Expr& x, int64_t height, int64_t width) {
  if (x.width == width || x.node == nullptr) return program.repeat({x.scale, x.node, width}, false, height);
  if (x.width == height && std::min(height, width) == 1) return program.transpose(x);
  return with_height(program, x, height);
}

/// A view or a copy of all of its operand, in the same order or transposed.
std::optional<Expr> ParameterExpressions::rearranged(size_t id, int64_t height, int64_t width) {
  const auto& operation = *makers_[id];
  const auto first = operands_of(operation).front();
  const auto &from = record.values[first], &to = record.values[id];
  if (has(operation, Trait::rereads) || c10::multiply_integers(compact_shape(first)) != height * width)
    return std::nullopt;
  if (rule_for(record, operation).form == Form::copy) return constant(first, height, width);
  if (from.tensor.dtype() != to.tensor.dtype() || from.offset != to.offset) return std::nullopt;
  const auto before = varying_axes(from), after = varying_axes(to);
  if (before == after ||
      (without_repeats(from.tensor).is_contiguous() && without_repeats(to.tensor).is_contiguous()))
    return constant(first, height, width);
  if (before.size() != 2 || after != std::vector{before[1], before[0]}) return std::nullopt;
  return reshaped(program, program.transpose(constant(first, before[0].first, before[1].first)), height,
                  width);
}

std::optional<Expr> ParameterExpressions::entrywise(size_t id, int64_t height, int64_t width) {
  const auto& operation = *makers_[id];
  const auto shape = compact_shape(id);
  const auto is_broadcast = [&](size_t operand) {
    const auto entries = c10::multiply_integers(compact_shape(operand));
    return entries > 1 && entries < height * width;
  };
  // Rows and columns are broadcast in a matrix's own shape.
  const bool broadcasts = std::ranges::any_of(operands_of(operation), is_broadcast);
  if (broadcasts && shape.size() != 2) return std::nullopt;
  const auto high = broadcasts ? shape[0] : height, wide = broadcasts ? shape[1] : width;
  const auto& rule = rule_for(record, operation);
  std::vector<Expr> x;
  for (size_t position = 0; position < operation.inputs.size(); ++position) {
    if (position < rule.arguments && operation.inputs[position].empty())
      x.push_back(number(operation.arguments[position].toScalar().toDouble(), wide));
    for (const auto operand : operation.inputs[position]) {
      const auto own = compact_shape(operand);
      const auto entries = c10::multiply_integers(own), columns = entries == high * wide ? wide
                                                                  : own.empty()          ? 1
                                                                                         : own.back();
      if (own.size() > shape.size() || entries > high * wide) return std::nullopt;
      const auto value = constant(operand, entries / columns, columns);
      x.push_back(columns == wide ? value : program.gather(value, Index(wide, 0)));
    }
  }
  const auto result = rule.combine != nullptr
                          ? rule.combine(program, x, setting_in(operation))
                          : function_node(program, record, operation, out_of_place(operation).value(), x);
  return reshaped(program, program.repeat(result, false, high), height, width);
}

}  // namespace harmonium::detail
