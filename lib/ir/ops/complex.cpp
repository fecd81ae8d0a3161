#include "ir/ops/complex.hpp"

#include "capture/inspect.hpp"
#include "capture/rearrange.hpp"
#include "ir/ops/joins.hpp"
#include "ir/ops/table.hpp"
#include "ir/var.hpp"

namespace harmonium::detail {
namespace {

struct Complex {
  Var real;
  Var imaginary;

  Var squared_size() const { return real.power(2) + imaginary.power(2); }
};

/// For `Arithmetic`.
struct ComplexAlgebra {
  using Value = Complex;
  Complex argument(size_t position) const { return x[position]; }
  Complex number(double value) const { return {x[0].real.filled(value), x[0].real.filled(0)}; }
  static Complex add(const Complex& a, const Complex& b) {
    return {a.real + b.real, a.imaginary + b.imaginary};
  }
  static Complex multiply(const Complex& a, const Complex& b) {
    return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
  }
  Complex power(const Complex& a, double exponent) const {
    if (exponent != std::round(exponent) || std::abs(exponent) > 8)
      throw Obstacle("raises a complex number to this power");
    if (exponent < 0) return power({a.real / a.squared_size(), -a.imaginary / a.squared_size()}, -exponent);
    return exponent == 0 ? number(1) : multiply(a, power(a, exponent - 1));
  }

  const std::vector<Complex>& x;
};

using ComplexFunction = std::function<Complex(const std::vector<Complex>& x)>;

/// A function of the first `count` arguments, entry by entry.
Results entrywise(Lowering& lowering, size_t count, const ComplexFunction& function) {
  std::vector<Placed> parts;
  for (size_t position = 0; position < count; ++position) {
    for (const int part : {0, 1}) parts.push_back(lowering.argument(position, part));
  }
  Results results;
  for (int part = 0; part < (lowering.output().tensor.is_complex() ? 2 : 1); ++part) {
    results.push_back(lowering.placement.pointwise(parts, [&](const std::vector<Expr>& aligned) {
      std::vector<Complex> x;
      for (size_t k = 0; k < aligned.size(); k += 2)
        x.push_back({{&lowering.program, aligned[k]}, {&lowering.program, aligned[k + 1]}});
      const auto result = function(x);
      return part == 0 ? result.real.expr : result.imaginary.expr;
    }));
  }
  return results;
}

Complex polar(const Var& size, const Var& angle) {
  return {size * angle.call("cos"), size * angle.call("sin")};
}

/// As LibTorch's, it has the slope 0 at the origin.
Complex absolute(const Complex& z) {
  const auto squares = z.squared_size(), present = squares.call("sign");
  return {present * (squares + (1 - present)).power(0.5), squares.filled(0)};
}

/// Rows times a constant matrix.
Results matrix_product(Lowering& lowering) {
  if (!lowering.argument(0, 0).per_row || lowering.argument(1, 0).per_row)
    throw Obstacle("multiplies complex matrices of rows");
  std::vector<Placed> products;
  for (const int left : {0, 1}) {
    for (const int right : {0, 1}) {
      const auto matrix = lowering.argument(1, right);
      products.push_back(lowering.placement.project(
          lowering.argument(0, left),
          with_height(lowering.program, lowering.placement.in_order(matrix), matrix.positions.size(0))));
    }
  }
  const auto sum = [&](size_t a, double sign, size_t b) {
    return lowering.placement.pointwise({products[a], products[b]},
                                        [&](auto& x) { return lowering.program.add(x[0], sign * x[1]); });
  };
  return {sum(0, -1, 3), sum(1, 1, 2)};
}

}  // namespace

std::vector<Placed> lower_complex(Lowering& lowering) {
  using X = const std::vector<Complex>&;
  static const std::map<std::string, std::pair<size_t, ComplexFunction>> functions{
      {"_conj", {1, [](X x) { return Complex{x[0].real, -x[0].imaginary}; }}},
      {"_to_copy", {1, [](X x) { return x[0]; }}},
      {"abs", {1, [](X x) { return absolute(x[0]); }}},
      {"complex", {2, [](X x) { return Complex{x[0].real, x[1].real}; }}},
      {"exp", {1, [](X x) { return polar(x[0].real.call("exp"), x[0].imaginary); }}},
      {"polar", {2, [](X x) { return polar(x[0].real, x[1].real); }}}};
  const auto& operation = lowering.operation();
  if (!operation.tracks_gradient || operation.outputs.size() != 1 ||
      c10::toRealValueType(lowering.output().tensor.scalar_type()) != lowering.type() ||
      std::ranges::any_of(operation.arguments, &c10::IValue::isComplexDouble))
    throw Obstacle("has no rule for complex numbers");
  if (const auto found = functions.find(operation.name); found != functions.end())
    return entrywise(lowering, found->second.first, found->second.second);
  if (operation.name == "mm") return matrix_product(lowering);
  if (operation.name == "view_as_complex") {
    const auto x = lowering.argument(0);
    return {x.with_positions(x.positions.select(-1, 0)), x.with_positions(x.positions.select(-1, 1))};
  }
  if (operation.name == "view_as_real") {
    const auto real = lowering.argument(0, 0);
    const auto first = numbered(real.positions.sizes(), 2);
    return {lowering.placement.assemble({real, lowering.argument(0, 1)},
                                        torch::stack({first, first + first.numel()}, -1), 0)};
  }
  const auto* rule = rule_named(operation.name);
  if (rule != nullptr && rule->arithmetic != nullptr && !operation.named("exponent").isTensor()) {
    return entrywise(lowering, rule->arguments, [&](X x) {
      const ComplexAlgebra algebra{x};
      return rule->arithmetic(setting_in(operation)).in(algebra);
    });
  }
  // A real linear map takes each part by itself.
  const bool is_linear = rule != nullptr && rule->lower && !has(operation, Trait::rereads) &&
                         operation.number("value").value_or(0) == 0 &&
                         (rule->form == Form::view || rule->form == Form::move || rule->form == Form::copy ||
                          rule->form == Form::sum);
  Results results;
  for (int part = 0; is_linear && part < 2; ++part)
    std::ranges::copy(lowering.on_part(part, rule->lower), std::back_inserter(results));
  if (results.size() != 2 || !lowering.output().tensor.is_complex())
    throw Obstacle("has no rule for complex numbers");
  return results;
}

}  // namespace harmonium::detail
