#include "structure/inspect.hpp"

#include <set>

namespace harmonium::detail {
namespace {

bool is_rough(const Record::Operation& operation) {
  static const std::set<std::string> always{"abs",
                                            "amax",
                                            "amin",
                                            "aminmax",
                                            "argmax",
                                            "argmin",
                                            "ceil",
                                            "clamp",
                                            "clamp_max",
                                            "clamp_min",
                                            "copysign",
                                            "cummax",
                                            "cummin",
                                            "detach",
                                            "eq",
                                            "floor",
                                            "floor_divide",
                                            "fmax",
                                            "fmin",
                                            "fmod",
                                            "frac",
                                            "ge",
                                            "gt",
                                            "hardshrink",
                                            "hardsigmoid",
                                            "hardswish",
                                            "hardtanh",
                                            "heaviside",
                                            "kthvalue",
                                            "le",
                                            "leaky_relu",
                                            "lt",
                                            "max",
                                            "maximum",
                                            "median",
                                            "min",
                                            "minimum",
                                            "ne",
                                            "relu",
                                            "remainder",
                                            "round",
                                            "rrelu_with_noise",
                                            "sgn",
                                            "sign",
                                            "signbit",
                                            "softshrink",
                                            "sort",
                                            "threshold",
                                            "topk",
                                            "trunc",
                                            "_prelu_kernel",
                                            "_local_scalar_dense"};
  const auto& name = operation.name;
  const auto& arguments = operation.arguments;
  if (always.contains(name) || name.find("max_pool") != std::string::npos) return true;
  if (name == "div") return arguments.size() == 3 && !arguments[2].isNone();  // with rounding
  if (name == "_to_copy") return arguments[1].isInt() && !c10::isFloatingType(arguments[1].toScalarType());
  // ELU's slope is continuous only where alpha × input scale is 1.
  if (name == "elu") return arguments[1].toScalar().toDouble() * arguments[3].toScalar().toDouble() != 1;
  if (name == "linalg_vector_norm" || name == "norm") {
    const double order = arguments[1].isScalar() ? arguments[1].toScalar().toDouble() : 2;
    return order <= 1 || std::isinf(order);
  }
  return false;
}

}  // namespace

bool reads_shape_only(const Record::Operation& operation) {
  return operation.name.ends_with("_like") || operation.name.starts_with("new_");
}

std::vector<bool> needed_operations(const Record& record) {
  std::vector<bool> wanted(record.values.size());
  std::vector<bool> needed(record.operations.size());
  wanted[record.result] = true;
  for (size_t i = needed.size(); i-- > 0;) {
    const auto& operation = record.operations[i];
    needed[i] = operation.outputs.empty() ||
                std::ranges::any_of(operation.outputs, [&](size_t id) { return wanted[id]; });
    if (!needed[i]) continue;
    for (const auto& ids : operation.inputs) {
      for (const auto id : ids) wanted[id] = true;
    }
  }
  return needed;
}

bool draws_random_numbers(const Record& record) {
  return std::ranges::any_of(record.operations, [](const Record::Operation& operation) {
    return operation.handle.hasTag(at::Tag::nondeterministic_seeded);
  });
}

std::string rough_operation(const Record& record) {
  const auto needed = needed_operations(record);
  std::vector<bool> follows_input(record.values.size());
  follows_input[0] = true;
  for (size_t i = 0; i < needed.size(); ++i) {
    const auto& operation = record.operations[i];
    const bool follows =
        !reads_shape_only(operation) && std::ranges::any_of(operation.inputs, [&](const auto& ids) {
          return std::ranges::any_of(ids, [&](size_t id) { return follows_input[id]; });
        });
    if (follows && needed[i] && is_rough(operation))
      return operation.outputs.empty() ? "item" : operation.name;
    for (const auto id : operation.outputs) follows_input[id] = follows;
  }
  return {};
}

int64_t numbers_per_row(const Record& record, int64_t rows) {
  int64_t total = 0;
  for (const auto& value : record.values) {
    const auto numbers = value.tensor.numel();
    if (value.origin != Record::Origin::state && numbers % rows == 0) total += numbers / rows;
  }
  return std::max<int64_t>(total, 1);
}

}  // namespace harmonium::detail
