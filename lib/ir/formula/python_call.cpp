#include "ir/formula/python_call.hpp"

#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

std::string python_value(const c10::IValue& value) {
  if (value.isNone() || value.isTensor()) return "None";
  if (value.isBool()) return value.toBool() ? "True" : "False";
  if (value.isInt()) return std::to_string(value.toInt());
  if (value.isDouble()) return python_number(value.toDouble());
  if (value.isString()) return python_string(value.toStringRef());
  if (!value.isList()) throw Obstacle("an operation has an argument that cannot be written in Python");
  std::vector<std::string> items;
  std::ranges::transform(value.toListRef(), std::back_inserter(items), python_value);
  return fmt::format("[{}]", fmt::join(items, ", "));
}

std::string python_type(torch::ScalarType type) {
  return c10::isFloatingType(type) ? "zeros(0).dtype"
                                   : "torch." + std::string(c10::getDtypeNames(type).first);
}

/// Empty for an argument that has no bearing on the values.
std::string python_setting(const c10::Argument& argument, const c10::IValue& value, bool makes_tensor) {
  const auto& name = argument.name();
  if (name == "device") return "zeros(0).device";
  if (name == "dtype" && (makes_tensor || !value.isNone()))
    return python_type(value.isNone() ? torch::kFloat : value.toScalarType());
  return name == "layout" || name == "memory_format" || name == "pin_memory" ? "" : python_value(value);
}

/// For the functions whose own derivatives in PyTorch lose digits, or are NaN far out. Empty for the others.
std::string steady_expression(const std::string& name, const std::vector<std::string>& x) {
  if (name == "celu")
    return fmt::format("torch.where({0} > 0, {0}, {1} * ({0}.clamp_max(0) / {1}).expm1())", x[0], x[1]);
  if (name == "elu")
    return fmt::format("{2} * torch.where({0} > 0, {0}, {1} * ({3} * {0}.clamp_max(0)).expm1())", x[0], x[1],
                       x[2], x[3]);
  if (name == "mish") return fmt::format("{0} * _softplus({0}).tanh()", x[0]);
  return name == "logaddexp" ? fmt::format("_logaddexp({}, {})", x[0], x[1]) : "";
}

}  // namespace

std::string python_number(double value) {
  if (std::isfinite(value)) return fmt::format("{}", value);
  return std::isnan(value) ? "math.nan" : value > 0 ? "math.inf" : "-math.inf";
}

std::string python_tuple(const Index& values) {
  return fmt::format("({}{})", fmt::join(values, ", "), values.size() == 1 ? "," : "");
}

std::string python_string(const std::string& text) {
  std::string literal;
  for (const char letter : text) {
    // $ would be taken for an operand.
    const auto code = static_cast<unsigned char>(letter);
    literal += code < ' ' || std::string_view("\"\\$\x7f").find(letter) != std::string_view::npos
                   ? fmt::format("\\x{:02x}", code)
                   : std::string(1, letter);
  }
  return '"' + literal + '"';
}

std::string python_operands(size_t count) {
  return fmt::format("${}", fmt::join(index_range(0, static_cast<int64_t>(count)), ", $"));
}

std::string name_of(const Call& call) {
  auto name = call.handle.schema().name().substr(std::string_view("aten::").size());
  if (name.ends_with("_forward")) name.resize(name.rfind('_'));
  return name;
}

std::string python_lambda(const Call& call, size_t output) {
  const auto& schema = call.handle.schema();
  if (!schema.name().starts_with("aten::"))
    throw Obstacle(fmt::format("'{}' is not one of PyTorch's operations", schema.name()));
  std::vector<std::string> variables, arguments;
  const bool makes_tensor = std::ranges::all_of(call.types, [](const auto& types) { return types.empty(); });
  for (size_t position = 0; position < call.arguments.size(); ++position) {
    const auto& [argument, value] = std::tie(schema.arguments()[position], call.arguments[position]);
    std::vector<std::string> tensors;
    for (const auto type : call.types[position]) {
      const auto& variable = variables.emplace_back(fmt::format("x{}", variables.size()));
      tensors.push_back(c10::isFloatingType(type) ? variable
                                                  : fmt::format("{}.to({})", variable, python_type(type)));
    }
    if (value.isList() && !tensors.empty()) {
      // A list of indices has gaps.
      for (size_t i = 0; const auto& item : value.toListRef()) {
        if (item.isNone() || !item.toTensor().defined())
          tensors.insert(tensors.begin() + static_cast<int64_t>(i), "None");
        ++i;
      }
      tensors = {fmt::format("[{}]", fmt::join(tensors, ", "))};
    }
    const auto text = tensors.empty() ? python_setting(argument, value, makes_tensor) : tensors.front();
    if (!text.empty()) arguments.push_back(argument.kwarg_only() ? argument.name() + "=" + text : text);
  }
  if (const auto own = steady_expression(name_of(call), arguments); !own.empty())
    return fmt::format("lambda {}: {}", fmt::join(variables, ", "), own);
  const bool several =
      schema.returns().size() > 1 || schema.returns().front().type()->kind() == c10::TypeKind::ListType;
  return fmt::format("lambda {}: torch.ops.aten.{}.{}({}){}.to(zeros(0))", fmt::join(variables, ", "),
                     schema.name().substr(6),
                     schema.overload_name().empty() ? "default" : schema.overload_name(),
                     fmt::join(arguments, ", "), several ? fmt::format("[{}]", output) : "");
}

Formula function_of(const Call& call, const Formulas& operands, const Index& by) {
  static const std::set<std::string> plain{"abs",   "atan", "cos",     "cosh", "erf", "exp",  "lgamma", "log",
                                           "log1p", "relu", "sigmoid", "sign", "sin", "sinh", "tanh"};
  auto name = name_of(call);
  if (by.empty() && plain.contains(name) && c10::isFloatingType(call.types[0][0]))
    return function_of(name, operands);
  for (const auto k : by) name += operands.size() == 1 ? "′" : fmt::format("′{}", k + 1);
  std::vector<std::string> settings;
  for (size_t position = 0; position < call.arguments.size(); ++position) {
    const auto& value = call.arguments[position];
    const auto& usual = call.handle.schema().arguments()[position].default_value();
    if (value.isScalar() &&
        (!usual || !usual->isScalar() || usual->toScalar().toDouble() != value.toScalar().toDouble()))
      settings.push_back(fmt::format("{:g}", value.toScalar().toDouble()));
  }
  if (!settings.empty()) name += fmt::format("[{}]", fmt::join(settings, ", "));
  return function_of(name, operands,
                     fmt::format("_entrywise({}, {}, {})", python_lambda(call), python_tuple(by),
                                 python_operands(operands.size())));
}

}  // namespace harmonium::detail
