#include "derive/linearity.hpp"

#include "capture/inspect.hpp"
#include "derive/derivation.hpp"
#include "ir/op.hpp"
#include "ir/ops/rules.hpp"
#include "util/autograd.hpp"

namespace harmonium::detail {
namespace {

/// The degrees of one operation's arguments, as polynomials in the parameters.
struct ArgumentDegrees {
  using Value = int;
  std::vector<int> of_arguments;

  int argument(size_t position) const { return of_arguments.at(position); }
  static int number(double /*value*/) { return 0; }
  static int add(int a, int b) { return std::max(a, b); }
  static int multiply(int a, int b) { return a + b; }
  static int power(int degree, double exponent) { return degree == 0 || exponent == 1 ? degree : no_degree; }
};

int degree_of_result(const Record& record, const Record::Operation& operation,
                     const ArgumentDegrees& degrees) {
  const auto& x = degrees.of_arguments;
  if (std::ranges::all_of(x, [](int degree) { return degree == 0; })) return 0;
  if (!operation.tracks_gradient || has(operation, Trait::detaches)) return no_degree;
  const auto& rule = rule_for(record, operation);
  switch (rule.form) {
    case Form::arithmetic:
      return rule.arithmetic != nullptr ? rule.arithmetic(setting_in(operation)).in(degrees) : no_degree;
    case Form::product:
      return has(operation, Trait::adds_product) ? std::max(x[0], x[1] + x[2]) : x[0] + x[1];
    case Form::convolution:
      return std::max(x[0] + x[1], x[2]);
    case Form::fresh:
      return 0;
    case Form::function:
    case Form::mix:
    case Form::unknown:
      return no_degree;
    default:  // These add or move entries. An index or a mask that follows a parameter has no degree.
      return std::ranges::max(x);
  }
}

}  // namespace

bool is_linear_in_parameters(Model& model, const std::vector<Tensor>& parameters) {
  const Differentiating enabled;
  const Inspecting inspecting;
  const Derivation derivation(model);
  const auto& analysis = derivation.analysis();
  if (!model.hidden_layer().empty() || analysis.random || analysis.structure.unsettled ||
      updates_buffers(model))
    return false;
  const auto record = derivation.energy().record(analysis.v, analysis.h);
  std::vector<int> degrees;
  for (const auto& value : record.values)
    degrees.push_back(
        std::ranges::any_of(parameters, [&](const Tensor& x) { return x.is_same(value.tensor); }) ? 1 : 0);
  for (const auto& operation : record.operations) {
    ArgumentDegrees arguments;
    for (const auto& tensors : operation.inputs) {
      auto& degree = arguments.of_arguments.emplace_back(0);
      for (const auto id : tensors) degree = std::max(degree, degrees[id]);
    }
    for (const auto id : operation.outputs)
      degrees[id] = std::min(no_degree, degree_of_result(record, operation, arguments));
  }
  return degrees[record.result] == 1;
}

}  // namespace harmonium::detail
