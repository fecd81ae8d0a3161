// Sums, products, powers and choices.
#include "ir/ops/arithmetic.hpp"

#include "ir/ops/table.hpp"

namespace harmonium::detail {
namespace {

using kernels::Opcode;

/// A factor that rides along leaves its node larger or smaller than the true value. Past this size the node
/// could leave the range of float32 where the value does not, as (1000 + v²)¹⁵ does for (1 + v²/1000)¹⁵.
bool may_ride_along(double factor) { return std::abs(std::log2(std::abs(factor))) <= 12; }

/// A pointwise operation that one number describes.
struct Numbered : Pointwise {
  Numbered(Opcode opcode, double value) : code(opcode), c(value) {}
  std::optional<kernels::Instruction> instruction() const override { return {{code, c}}; }
  std::vector<uint64_t> settings() const override { return {setting_of(c)}; }
  int degree(const std::vector<int>& operands) const override { return std::ranges::max(operands); }
  Opcode code;
  double c;
};

/// c·a
struct Scale : Numbered {
  explicit Scale(double value) : Numbered(Opcode::scale, value) {}
  Formula formula(const Node& /*node*/, Algebra& /*algebra*/, const Formulas& x) const override {
    return c * x[0];
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    return evaluator(c * Expr(node.operands[0]));
  }
  Expr rebuild(Program& /*program*/, const Node& /*node*/, const std::vector<Expr>& x) const override {
    return c * x[0];
  }
  Expr partial(Program& /*program*/, const Node& node, size_t /*k*/) const override {
    return number(c, node.width);
  }
};

/// a^c
struct Power : Numbered {
  explicit Power(double value) : Numbered(Opcode::power, value) {}
  Formula formula(const Node& /*node*/, Algebra& /*algebra*/, const Formulas& x) const override {
    return raised_to(x[0], c);
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    return evaluator.value(node.operands[0]).pow(c);
  }
  std::optional<kernels::Instruction> instruction() const override {
    return std::abs(c) <= 8 && 2 * c == std::round(2 * c) ? Numbered::instruction() : std::nullopt;
  }
  Expr rebuild(Program& program, const Node& /*node*/, const std::vector<Expr>& x) const override {
    return program.power(x[0], c);
  }
  int degree(const std::vector<int>& operands) const override { return c == 2 ? 2 * operands[0] : no_degree; }
  Expr partial(Program& program, const Node& node, size_t /*k*/) const override {
    return c == -1 ? -1 * program.power(&node, 2) : c * program.power(node.operands[0], c - 1);
  }
  Expr second_partial(Program& program, const Node& node, size_t /*k*/, size_t /*l*/) const override {
    return c * (c - 1) * program.power(node.operands[0], c - 2);
  }
};

/// a + c
struct Shift : Numbered {
  explicit Shift(double value) : Numbered(Opcode::shift, value) {}
  Formula formula(const Node& /*node*/, Algebra& /*algebra*/, const Formulas& x) const override {
    return c + x[0];
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    return evaluator.value(node.operands[0]) + c;
  }
  Expr rebuild(Program& program, const Node& /*node*/, const std::vector<Expr>& x) const override {
    return program.add(x[0], number(c, x[0].width));
  }
  Expr partial(Program& /*program*/, const Node& node, size_t /*k*/) const override {
    return number(1, node.width);
  }
};

/// a + c·b
struct Add : Numbered {
  explicit Add(double value) : Numbered(Opcode::add, value) {}
  Formula formula(const Node& /*node*/, Algebra& /*algebra*/, const Formulas& x) const override {
    return x[0] + c * x[1];
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    const auto x = evaluator.operands(node);
    return torch::add(x[0], x[1], c);
  }
  Expr rebuild(Program& program, const Node& /*node*/, const std::vector<Expr>& x) const override {
    return program.add(x[0], c * x[1]);
  }
  Expr partial(Program& /*program*/, const Node& node, size_t k) const override {
    return number(k == 0 ? 1 : c, node.width);
  }
};

struct Multiply : Pointwise {
  std::optional<kernels::Instruction> instruction() const override { return {{Opcode::multiply}}; }
  Formula formula(const Node& /*node*/, Algebra& /*algebra*/, const Formulas& x) const override {
    return x[0] * x[1];
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    const auto x = evaluator.operands(node);
    return x[0] * x[1];
  }
  Expr rebuild(Program& program, const Node& /*node*/, const std::vector<Expr>& x) const override {
    return program.multiply(x[0], x[1]);
  }
  int degree(const std::vector<int>& operands) const override { return operands[0] + operands[1]; }
  Expr partial(Program& /*program*/, const Node& node, size_t k) const override {
    return node.operands[1 - k];
  }
  Expr second_partial(Program& /*program*/, const Node& node, size_t k, size_t l) const override {
    return number(k == l ? 0 : 1, node.width);
  }
};

/// mask ? a : b. The branch that is not chosen may be infinite, so this is no sum of products.
struct Choice : Pointwise {
  std::optional<kernels::Instruction> instruction() const override { return {{Opcode::choose}}; }
  static Expr of(Program& program, const Expr& mask, const Expr& a, const Expr& b) {
    if (mask.node == nullptr || a == b) return mask.is_zero() ? b : a;
    return program.make(std::make_shared<Choice>(),
                        {program.materialise(mask), program.materialise(a), program.materialise(b)}, a.width);
  }
  Formula formula(const Node& /*node*/, Algebra& /*algebra*/, const Formulas& x) const override {
    return function_of("where", x, "torch.where($0 != 0, $1, $2)");
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    const auto x = evaluator.operands(node);
    return torch::where(x[0].to(torch::kBool), x[1], x[2]);
  }
  Expr rebuild(Program& program, const Node& /*node*/, const std::vector<Expr>& x) const override {
    return of(program, x[0], x[1], x[2]);
  }
  int degree(const std::vector<int>& operands) const override {
    return operands[0] > 0 ? no_degree : std::max(operands[1], operands[2]);
  }
  Expr partial(Program& program, const Node& node, size_t k) const override {
    const Expr mask = node.operands[0];
    return k == 1 ? mask : k == 2 ? program.add(number(1, node.width), -1 * mask) : number(0, node.width);
  }
};

/// `x` as a constant times the rest.
std::pair<Expr, Expr> split_constant(Program& program, const Expr& x) {
  if (x.is_constant()) return {x, number(1, x.width)};
  if (!is_product(*x.node)) return {number(1, x.width), x};
  const auto [a_fixed, a_varying] = split_constant(program, x.node->operands[0]);
  const auto [b_fixed, b_varying] = split_constant(program, x.node->operands[1]);
  return {program.multiply(a_fixed, b_fixed), x.scale * program.multiply(a_varying, b_varying)};
}

/// The rule of a formula in the first `count` arguments.
Rule formula(size_t count, const decltype(Rule::combine)& combine, Form form) {
  return {.form = form,
          .lower = [=](Lowering& lowering) -> Results {
            const double c = setting_in(lowering.operation());
            return {lowering.combined(count, [&](const auto& x) { return combine(lowering.program, x, c); })};
          },
          .arguments = count,
          .combine = combine};
}

/// The algebra of a program's nodes.
struct InProgram {
  using Value = Expr;
  Expr argument(size_t position) const { return x[position]; }
  Expr number(double value) const { return detail::number(value, x[0].width); }
  Expr add(const Expr& a, const Expr& b) const { return program.add(a, b); }
  Expr multiply(const Expr& a, const Expr& b) const { return program.multiply(a, b); }
  Expr power(const Expr& a, double exponent) const { return program.power(a, exponent); }

  Program& program;
  const std::vector<Expr>& x;
};

Rule arithmetic_rule(size_t count, Arithmetic (*arithmetic)(double c)) {
  const auto combine = [=](Program& program, const std::vector<Expr>& x, double c) {
    const InProgram nodes{program, x};
    return arithmetic(c).in(nodes);
  };
  auto rule = formula(count, combine, Form::arithmetic);
  rule.arithmetic = arithmetic;
  return rule;
}

Arithmetic operator+(const Arithmetic& a, const Arithmetic& b) { return {Arithmetic::Kind::sum, 0, {a, b}}; }
Arithmetic operator*(const Arithmetic& a, const Arithmetic& b) {
  return {Arithmetic::Kind::product, 0, {a, b}};
}
Arithmetic operator*(double c, const Arithmetic& a) {
  return c == 1 ? a : a * Arithmetic{Arithmetic::Kind::number, c};
}
Arithmetic to_the(const Arithmetic& a, double exponent) { return {Arithmetic::Kind::power, exponent, {a}}; }

Results lower_division(Lowering& lowering) {
  auto& program = lowering.program;
  // A divisor that is broadcast is inverted while it is still small.
  auto divisor = lowering.argument(1);
  const bool early = divisor.per_row;
  if (early)
    divisor = lowering.placement.pointwise({divisor}, [&](auto& x) { return program.power(x[0], -1); });
  return {lowering.placement.pointwise({lowering.argument(0), divisor}, [&](const auto& x) {
    return program.multiply(x[0], early ? x[1] : program.power(x[1], -1));
  })};
}

}  // namespace

void add_arithmetic(RuleTable& table) {
  static const Arithmetic u{Arithmetic::Kind::argument, 0}, v{u.kind, 1}, w{u.kind, 2},
      one{Arithmetic::Kind::number, 1};
  table.add("neg", arithmetic_rule(1, [](double) { return -1 * u; }));
  table.add("add", arithmetic_rule(2, [](double c) { return u + c * v; }));
  table.add("sub", arithmetic_rule(2, [](double c) { return u + -c * v; }));
  table.add("rsub", arithmetic_rule(2, [](double c) { return v + -c * u; }));
  table.add("mul", arithmetic_rule(2, [](double) { return u * v; }));
  auto division = arithmetic_rule(2, [](double) { return u * to_the(v, -1); });
  division.lower = lower_division;
  table.add("div", division);
  table.add("pow", arithmetic_rule(1, [](double c) { return to_the(u, c); }));
  table.add("sqrt", arithmetic_rule(1, [](double) { return to_the(u, 0.5); }));
  table.add("rsqrt", arithmetic_rule(1, [](double) { return to_the(u, -0.5); }));
  table.add("reciprocal", arithmetic_rule(1, [](double) { return to_the(u, -1); }));
  table.add("addcmul", arithmetic_rule(3, [](double c) { return u + c * (v * w); }));
  table.add("addcdiv", arithmetic_rule(3, [](double c) { return u + c * (v * to_the(w, -1)); }));
  table.add("lerp", arithmetic_rule(3, [](double) { return u * (one + -1 * w) + v * w; }));
  using X = const std::vector<Expr>&;
  table.add(
      "where",
      formula(3, [](Program& p, X x, double) { return Choice::of(p, x[0], x[1], x[2]); }, Form::choice));
  table.add(
      "masked_fill",
      formula(3, [](Program& p, X x, double) { return Choice::of(p, x[1], x[2], x[0]); }, Form::choice));
}

std::shared_ptr<const Op> Program::scaling(double factor) { return std::make_shared<Scale>(factor); }

Expr Program::add(const Expr& a, const Expr& b) {
  if (a.is_zero()) return b;
  if (b.is_zero()) return a;
  if (a.node == b.node) return {a.scale + b.scale, a.node, a.width};
  if (a.node == nullptr) return add(b, a);
  if (b.node == nullptr) {
    // Dividing by a tiny scale could leave the range of float32.
    const Expr x = std::abs(a.scale) < 1e-6 ? Expr(materialise(a)) : a;
    return x.scale * Expr(make(std::make_shared<Shift>(b.scale / x.scale), {x.node}, x.width));
  }
  if (std::abs(a.scale) < std::abs(b.scale)) return add(b, a);
  return a.scale * Expr(make(std::make_shared<Add>(b.scale / a.scale), {a.node, b.node}, a.width));
}

Expr Program::multiply(const Expr& a, const Expr& b) {
  if (a.node == nullptr) return a.scale * b;
  if (b.node == nullptr) return b.scale * a;
  if (a.scale != 1 && b.scale != 1 && !may_ride_along(a.scale * b.scale))
    return multiply(materialise(a), materialise(b));
  if (a.node == b.node) return a.scale * b.scale * power(a.node, 2);
  const auto [first, second] = std::minmax(a.node, b.node, UsersFirst());
  return a.scale * b.scale * Expr(make(std::make_shared<Multiply>(), {first, second}, a.width));
}

Expr Program::power(const Expr& x, double exponent) {
  if (x.node == nullptr || exponent == 0) return number(std::pow(x.scale, exponent), x.width);
  if (exponent == 1) return x;
  const Expr base = may_ride_along(std::pow(x.scale, exponent)) ? x : Expr(materialise(x));
  return std::pow(base.scale, exponent) * Expr(make(std::make_shared<Power>(exponent), {base.node}, x.width));
}

double setting_in(const Record::Operation& operation) {
  return operation.number("alpha").value_or(
      operation.number("value").value_or(operation.number("exponent").value_or(1)));
}

bool is_surely_positive(const Expr& x) {
  if (x.scale <= 0 || x.node == nullptr) return x.scale > 0;
  const auto* shift = x.node->as<Shift>();
  const auto* power = shift != nullptr ? x.node->operands[0]->as<Power>() : nullptr;
  return power != nullptr && power->c == 2 && shift->c > 0;
}

bool is_product(const Node& node) { return node.as<Multiply>() != nullptr; }

Expr without_scaling(const Node* node) {
  const auto* scale = node->as<Scale>();
  return scale != nullptr ? scale->c * Expr(node->operands[0]) : node;
}

Expr inner_product_of(Program& program, const Expr& a, const Expr& b) {
  const auto [a_fixed, a_varying] = split_constant(program, a);
  const auto [b_fixed, b_varying] = split_constant(program, b);
  return program.sum(
      program.multiply(program.multiply(a_fixed, b_fixed), program.multiply(a_varying, b_varying)));
}

}  // namespace harmonium::detail
