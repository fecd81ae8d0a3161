// Elementwise functions. One that is listed without slopes gets them from autograd.
#include <numbers>

#include "ir/ops/call.hpp"
#include "ir/ops/table.hpp"

namespace harmonium::detail {
namespace {

constexpr Interval open_unit{Interval::tiny, Interval::below_one};
constexpr Interval open_symmetric{-Interval::below_one, Interval::below_one};

/// For an increasing function whose values lie in `image`.
RangeRule rising(double (*function)(double), Interval image = {}) {
  return [=](const Step&, const Ranges& x) {
    const double low = function(x[0].low), high = function(x[0].high);
    return overlap({std::isnan(low) ? -infinite : low, std::isnan(high) ? infinite : high}, image);
  };
}

Interval of_magnitude(const Step& /*operation*/, const Ranges& x) { return magnitude(x[0]); }

SafetyRule within(Interval domain, size_t operand = 0) {
  return [=](const Step&, const Ranges& x) { return x[operand].inside(domain); };
}

bool off_the_origin(const Step& /*operation*/, const Ranges& x) {
  return !x[0].holds_zero() || !x[1].holds_zero();
}

Expr plus(Program& program, double term, const Expr& x) { return program.add(x, number(term, x.width)); }

Slopes exp_slopes(Program& /*program*/, const Call& /*call*/, const Expr& /*x*/, const Expr& y) {
  return {y, y};
}

Slopes log_slopes(Program& program, const Call& /*call*/, const Expr& x, const Expr& /*y*/) {
  const auto inverse = program.power(x, -1);
  return {inverse, -1 * program.power(inverse, 2)};
}

Slopes log1p_slopes(Program& program, const Call& call, const Expr& x, const Expr& y) {
  return log_slopes(program, call, plus(program, 1, x), y);
}

Slopes sin_slopes(Program& program, const Call& /*call*/, const Expr& x, const Expr& y) {
  return {called(program, "cos", x), -1 * y};
}

Slopes cos_slopes(Program& program, const Call& /*call*/, const Expr& x, const Expr& y) {
  return {-1 * called(program, "sin", x), -1 * y};
}

Slopes tanh_slopes(Program& program, const Call& /*call*/, const Expr& /*x*/, const Expr& y) {
  const auto slope = plus(program, 1, -1 * program.power(y, 2));
  return {slope, -2 * program.multiply(y, slope)};
}

Slopes sigmoid_slopes(Program& program, const Call& /*call*/, const Expr& /*x*/, const Expr& y) {
  const auto slope = program.add(y, -1 * program.power(y, 2));
  return {slope, program.multiply(slope, plus(program, 1, -2 * y))};
}

/// The slopes of log(1 + exp(βx))/β.
Slopes ramp_slopes(Program& program, const Expr& x, double beta) {
  const auto on = called(program, "sigmoid", beta * x);
  return {on, beta * program.add(on, -1 * program.power(on, 2))};
}

Slopes log_sigmoid_slopes(Program& program, const Call& /*call*/, const Expr& x, const Expr& /*y*/) {
  return ramp_slopes(program, x, -1);
}

/// Past its threshold softplus is x. From the default of 20 on, that changes the slopes by 2e-9 at most.
Slopes softplus_slopes(Program& program, const Call& call, const Expr& x, const Expr& /*y*/) {
  if (call.arguments[2].toScalar().toDouble() < 20) return {};
  return ramp_slopes(program, x, call.arguments[1].toScalar().toDouble());
}

/// With s = sigmoid(x): y′ = s + y(1 − s) and y″ = (1 − s)(2s + y(1 − 2s)).
Slopes silu_slopes(Program& program, const Call& /*call*/, const Expr& x, const Expr& y) {
  const auto on = called(program, "sigmoid", x), off = plus(program, 1, -1 * on);
  const auto slope = program.add(on, program.multiply(y, off));
  return {slope, program.multiply(off, program.add(2 * slope, -1 * y))};
}

Slopes abs_slopes(Program& program, const Call& /*call*/, const Expr& x, const Expr& /*y*/) {
  return {called(program, "sign", x), number(0, x.width)};
}

Slopes relu_slopes(Program& program, const Call& call, const Expr& /*x*/, const Expr& y) {
  return abs_slopes(program, call, y, y);
}

struct Softplus : Pointwise {
  Formula formula(const Node& /*node*/, Algebra& /*algebra*/, const Formulas& x) const override {
    return function_of("softplus", x, "_softplus($0)");
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    return -torch::log_sigmoid(-evaluator.value(node.operands[0]));
  }
  std::optional<kernels::Instruction> instruction() const override {
    return {{kernels::Opcode::softplus, infinite}};
  }
  Expr partial(Program& program, const Node& node, size_t /*k*/) const override {
    return called(program, "sigmoid", node.operands[0]);
  }
};

/// A function with an `opcode` must have slopes too.
void add_smooth(RuleTable& table, const std::string& names, RangeRule range, SafetyRule safe = {},
                Tail tail = Tail::unknown, SlopeRule slopes = nullptr,
                std::optional<kernels::Opcode> opcode = {}) {
  table.add(names, {.form = Form::function,
                    .range = std::move(range),
                    .safe = std::move(safe),
                    .tail = tail,
                    .slopes = slopes,
                    .opcode = opcode});
}

void add_smooth_functions(RuleTable& table) {
  const auto positive = Interval::positive();
  add_smooth(table, "exp", rising(std::exp, positive), {}, Tail::exponential, exp_slopes,
             kernels::Opcode::exp);
  add_smooth(table, "exp2", rising(std::exp2, positive), {}, Tail::exponential);
  add_smooth(table, "expm1", rising(std::expm1, {-Interval::below_one, infinite}), {}, Tail::exponential);
  add_smooth(table, "log", rising(std::log), within(positive), Tail::logarithmic, log_slopes,
             kernels::Opcode::log);
  add_smooth(table, "log2", rising(std::log2), within(positive), Tail::logarithmic);
  add_smooth(table, "log10", rising(std::log10), within(positive), Tail::logarithmic);
  add_smooth(table, "log1p", rising(std::log1p), within({-Interval::below_one, infinite}), Tail::logarithmic,
             log1p_slopes, kernels::Opcode::log1p);
  add_smooth(table, "sin", always({-1, 1}), {}, Tail::unknown, sin_slopes);
  add_smooth(table, "cos", always({-1, 1}), {}, Tail::unknown, cos_slopes);
  add_smooth(table, "sinc special_bessel_j0 special_bessel_j1", always({-1, 1}));
  add_smooth(table, "tan", rising(std::tan),
             within({-std::numbers::pi / 2 + 1e-15, std::numbers::pi / 2 - 1e-15}));
  add_smooth(table, "asin", rising(std::asin), within(open_symmetric));
  add_smooth(table, "acos", always({Interval::tiny, std::numbers::pi}), within(open_symmetric));
  add_smooth(table, "atan", rising(std::atan));
  add_smooth(table, "sinh", rising(std::sinh));
  add_smooth(table, "cosh",
             [](const Step&, const Ranges& x) { return Interval{1, std::cosh(magnitude(x[0]).high)}; });
  add_smooth(table, "tanh", rising(std::tanh, open_symmetric), {}, Tail::unknown, tanh_slopes,
             kernels::Opcode::tanh);
  add_smooth(table, "asinh", rising(std::asinh), {}, Tail::logarithmic);
  add_smooth(table, "acosh", rising(std::acosh), within({1 + 1e-15, infinite}), Tail::logarithmic);
  add_smooth(table, "atanh", rising(std::atanh), within(open_symmetric));
  add_smooth(table, "erfinv", {}, within(open_symmetric));
  add_smooth(table, "erf", rising(std::erf, open_symmetric));
  add_smooth(table, "erfc", always({Interval::tiny, 2 - 1e-15}));
  add_smooth(table, "special_erfcx", always(positive));
  add_smooth(table, "i0", always({1, infinite}));
  add_smooth(table, "special_i1", {});
  add_smooth(table, "sigmoid", rising([](double x) { return 1 / (1 + std::exp(-x)); }, open_unit), {},
             Tail::unknown, sigmoid_slopes, kernels::Opcode::sigmoid);
  add_smooth(table, "logit special_ndtri", {}, [](const Step& call, const Ranges& x) {
    const double edge = call.number("eps").value_or(0);
    return x[0].inside(overlap(open_unit, {edge, 1 - edge}));
  });
  add_smooth(table, "log_sigmoid_forward", always({-infinite, -Interval::tiny}), {}, Tail::linear,
             log_sigmoid_slopes, kernels::Opcode::log_sigmoid);
  add_smooth(table, "special_log_ndtr", always({-infinite, -Interval::tiny}));
  // Past its threshold softplus becomes x, with a jump of exp(−threshold).
  add_smooth(
      table, "softplus",
      [=](const Step& call, const Ranges&) { return call.number("beta") > 0 ? positive : Interval(); },
      [](const Step& call, const Ranges&) { return call.number("threshold") >= 10; }, Tail::linear,
      softplus_slopes, kernels::Opcode::softplus);
  add_smooth(table, "gelu mish", always({-0.31, infinite}), {}, Tail::linear);
  add_smooth(table, "silu", always({-0.31, infinite}), {}, Tail::linear, silu_slopes, kernels::Opcode::silu);
  // ELU's slope is continuous only where alpha × input scale is 1.
  const auto above_floor = [](const Step& call, const Ranges&) {
    const double floor = call.number("alpha").value_or(1) * call.number("scale").value_or(1);
    return floor > 0 ? Interval{-floor * Interval::below_one, infinite} : Interval();
  };
  add_smooth(table, "celu", above_floor, {}, Tail::linear);
  add_smooth(
      table, "elu", above_floor,
      [](const Step& call, const Ranges&) {
        return call.number("alpha").value_or(1) * call.number("input_scale").value_or(1) == 1;
      },
      Tail::linear);
  add_smooth(table, "lgamma digamma polygamma", {}, [=](const Step& call, const Ranges& x) {
    return x[call.name == "polygamma" ? 1 : 0].inside(positive);
  });
  add_smooth(table, "special_entr", {}, within(positive));
  add_smooth(table, "xlogy", {}, within(positive, 1));
  add_smooth(table, "special_xlog1py", {}, within({-Interval::below_one, infinite}, 1));
  add_smooth(
      table, "logaddexp logaddexp2",
      [](const Step&, const Ranges& x) {
        const double low = std::max(x[0].low, x[1].low);
        return Interval{low == 0 ? Interval::tiny : low, std::max(x[0].high, x[1].high) + 1};
      },
      {}, Tail::linear);
  add_smooth(
      table, "hypot",
      [](const Step&, const Ranges& x) { return raised(raised(x[0], 2) + raised(x[1], 2), 0.5); },
      off_the_origin, Tail::linear);
  add_smooth(table, "atan2", always({-std::numbers::pi, std::numbers::pi}),
             [](const Step&, const Ranges& x) { return !x[0].holds_zero() || x[1].low > 0; });
  add_smooth(table, "huber_loss", always(Interval::not_negative()), {}, Tail::linear);
  add_smooth(
      table, "smooth_l1_loss", always(Interval::not_negative()),
      [](const Step& call, const Ranges&) { return call.number("beta") > 0; }, Tail::linear);
  add_smooth(
      table,
      "binary_cross_entropy_with_logits soft_margin_loss sigmoid_backward softplus_backward tanh_backward",
      {});
  add_smooth(table, "binary_cross_entropy", {}, within(open_unit));
  add_smooth(table, "power", always(positive), within(positive));  // with a tensor for its exponent
  table.add("bernoulli rand rand_like", {Form::fresh, Slope::flat, always({0, 1})});
}

void add_rough_functions(RuleTable& table) {
  const auto kinked = [&](const std::string& names, RangeRule range) {
    table.add(names, {Form::function, Slope::kinked, std::move(range), {}, Tail::linear});
  };
  // These are smooth after all where the operand stays on one side of the kink.
  const auto one_sided = [](const Step&, const Ranges& x) { return x[0].low >= 0 || x[0].high <= 0; };
  add_smooth(table, "abs", of_magnitude, one_sided, Tail::linear, abs_slopes, kernels::Opcode::abs);
  add_smooth(table, "relu", rising([](double x) { return std::max(x, 0.0); }), one_sided, Tail::linear,
             relu_slopes, kernels::Opcode::relu);
  kinked("clamp_min maximum", [](const Step&, const Ranges& x) {
    return Interval{std::max(x[0].low, x[1].low), std::max(x[0].high, x[1].high)};
  });
  kinked("clamp_max minimum", [](const Step&, const Ranges& x) {
    return Interval{std::min(x[0].low, x[1].low), std::min(x[0].high, x[1].high)};
  });
  kinked("clamp hardtanh", [](const Step& call, const Ranges&) {
    const bool plain = call.name == "clamp";
    return Interval{call.number(plain ? "min" : "min_val").value_or(-infinite),
                    call.number(plain ? "max" : "max_val").value_or(infinite)};
  });
  kinked("hardsigmoid", always({0, 1}));
  kinked(
      "copysign fmax fmin fmod frac hardshrink hardswish leaky_relu remainder rrelu_with_noise softshrink "
      "threshold _prelu_kernel",
      {});
  table.add("nan_to_num", {Form::function, Slope::smooth, like_operand});
  table.add(
      "eq ge gt le lt ne isinf isnan isneginf isposinf signbit bitwise_and bitwise_not bitwise_or "
      "bitwise_xor "
      "logical_and logical_not logical_or logical_xor heaviside",
      {Form::function, Slope::flat, always({0, 1})});
  table.add("sgn sign", {.form = Form::function,
                         .slope = Slope::flat,
                         .range = always({-1, 1}),
                         .opcode = kernels::Opcode::sign});
  table.add("ceil floor floor_divide round rounding trunc", {Form::function, Slope::flat});
}

}  // namespace

void add_functions(RuleTable& table) {
  add_smooth_functions(table);
  add_rough_functions(table);
}

Expr softplus_of(Program& program, const Expr& x) {
  return program.make(std::make_shared<Softplus>(), {program.materialise(x)}, x.width);
}

}  // namespace harmonium::detail
