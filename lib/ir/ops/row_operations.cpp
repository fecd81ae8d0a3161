// Operations across a row, written as elementwise functions, sums and broadcasts. So their derivatives need
// no rules. `layer_norm` and its kin are written out before they are recorded.
#include "ir/ops/row_operations.hpp"

#include "ir/ops/table.hpp"

namespace harmonium::detail {
namespace {

/// The greatest finite entry of each group, by which exponentials are scaled. No result depends on it.
struct Peak : Op {
  explicit Peak(std::shared_ptr<const Selection> targets) : groups(std::move(targets)) {}
  std::vector<uint64_t> settings() const override { return {setting_of(groups.get())}; }
  Formula formula(const Node& node, Algebra& algebra, const Formulas& x) const override {
    if (!algebra.guarded) return algebra.number(0, node.width);
    return whole_of("max", x, fmt::format("_peak($0, $i, {})", node.width), node.height, node.width,
                    groups->index());
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    return groups->greatest(evaluator.value(node.operands[0]).detach()).nan_to_num_(0, 0, 0);
  }
  bool flat() const override { return true; }
  std::optional<Links> links(const Node& /*node*/) const override { return links_of_groups(*groups); }
  std::shared_ptr<const Selection> groups;
};

/// Arithmetic along the axes of the present operation. Reductions keep their axes until `result`.
class AlongAxes {
 public:
  explicit AlongAxes(Lowering& lowering)
      : program(lowering.program),
        x(lowering.argument(0)),
        lowering_(lowering),
        axes_(axes_of(lowering.record, lowering.operation())) {}

  double count() const {
    double entries = 1;
    for (const auto axis : axes_) entries *= static_cast<double>(x.positions.size(axis));
    return entries;
  }
  Placed map(const Placed& a, const std::function<Expr(const Expr&)>& function) const {
    return lowering_.placement.pointwise({a}, [&](const auto& entries) { return function(entries[0]); });
  }
  Placed power(const Placed& a, double exponent) const {
    return map(a, [&](const Expr& entries) { return program.power(entries, exponent); });
  }
  Placed add(const Placed& a, double factor, const Placed& b) const {
    return lowering_.placement.pointwise({a, b}, [&](auto& y) { return program.add(y[0], factor * y[1]); });
  }
  Placed multiply(const Placed& a, const Placed& b) const {
    return lowering_.placement.pointwise({a, b}, [&](auto& y) { return program.multiply(y[0], y[1]); });
  }
  Placed sum(const Placed& a, double divisor = 1) const {
    const auto total = lowering_.placement.sum(a, axes_, true);
    return {1 / divisor * total.expr, total.positions};
  }
  Placed peak() const {
    return lowering_.placement.reduce(
        x, axes_, true, [&](const Expr& a, const Index& targets, int64_t width) {
          if (a.node == nullptr) return number(a.scale, width);
          const auto* positive = program.materialise(a.scale > 0 ? a.unscaled() : -1 * a.unscaled());
          return std::abs(a.scale) *
                 Expr(program.make(std::make_shared<Peak>(program.selection(targets, width)), {positive},
                                   width));
        });
  }
  Placed exp(const Placed& a) const {
    return map(a, [&](const Expr& entries) { return called(program, "exp", entries); });
  }
  Placed log(const Placed& a) const {
    return map(a, [&](const Expr& entries) { return called(program, "log", entries); });
  }
  Placed result(const Placed& a) const {
    return a.with_positions(a.positions.reshape(lowering_.output().shape));
  }

  Program& program;
  Placed x;

 private:
  Lowering& lowering_;
  std::vector<int64_t> axes_;
};

/// A value that is not negative, with 1 in place of 0.
Expr off_zero(Program& program, const Expr& x) {
  return program.add(x, program.add(number(1, x.width), -1 * called(program, "sign", x)));
}

Results lower_sum(Lowering& lowering) {
  const AlongAxes along(lowering);
  return {along.result(along.sum(along.x, has(lowering.operation(), Trait::mean) ? along.count() : 1))};
}

std::optional<Expr> sum_of_matrix(ParameterExpressions& parameters, const Step& operation) {
  auto sums = parameters.matrix(operation.inputs[0].front());
  if (!sums) return sums;
  const auto rank = std::ssize(parameters.record.values[operation.inputs[0].front()].shape);
  for (const auto axis : axes_of(parameters.record, operation))
    sums = axis + 1 < rank ? parameters.program.fold(*sums) : parameters.program.sum(*sums);
  return sums;
}

Results lower_logsumexp(Lowering& lowering) {
  const AlongAxes along(lowering);
  const auto peak = along.peak();
  return {along.result(along.add(along.log(along.sum(along.exp(along.add(along.x, -1, peak)))), 1, peak))};
}

Results lower_softmax(Lowering& lowering) {
  const AlongAxes along(lowering);
  const auto weights = along.exp(along.add(along.x, -1, along.peak()));
  auto total = along.sum(weights);
  // The safe one gives zeros where all entries are −∞.
  if (lowering.operation().name == "_safe_softmax")
    total = along.map(total, [&](const Expr& sum) { return off_zero(along.program, sum); });
  return {along.multiply(weights, along.power(total, -1))};
}

Results lower_log_softmax(Lowering& lowering) {
  const AlongAxes along(lowering);
  const auto lowered = along.add(along.x, -1, along.peak());
  return {along.add(lowered, -1, along.log(along.sum(along.exp(lowered))))};
}

Results lower_variance(Lowering& lowering) {
  const AlongAxes along(lowering);
  const auto mean = along.sum(along.x, along.count());
  const double divisor = along.count() - lowering.operation().number("correction").value_or(1);
  if (divisor <= 0) return {};
  const auto variance = along.sum(along.power(along.add(along.x, -1, mean), 2), divisor);
  return {along.result(variance), along.result(mean)};
}

/// A root of a sum of even powers. Any other norm runs as it is.
Results lower_norm(Lowering& lowering) {
  const auto& operation = lowering.operation();
  const double order = operation.number("ord").value_or(operation.number("p").value_or(2));
  if (!(order > 0) || std::fmod(order, 2) != 0) return {};
  const AlongAxes along(lowering);
  // LibTorch gives a norm the slope 0 at the origin, where a plain root's is infinite.
  return {along.result(along.map(along.sum(along.power(along.x, order)), [&](const Expr& sum) {
    auto& program = along.program;
    return program.multiply(called(program, "sign", sum), program.power(off_zero(program, sum), 1 / order));
  }))};
}

/// A few factors are multiplied out. More run as they are.
Results lower_prod(Lowering& lowering) {
  constexpr int64_t most_factors = 16;
  const AlongAxes along(lowering);
  const auto axis = lowering.operation().named("dim");
  if (!axis.isInt() || along.count() > most_factors) return {};
  const auto factors = along.x.positions.split(1, axis.toInt());
  auto product = along.x.with_positions(factors.front());
  for (size_t k = 1; k < factors.size(); ++k)
    product = along.multiply(product, along.x.with_positions(factors[k]));
  return {along.result(product)};
}

Results lower_glu(Lowering& lowering) {
  const AlongAxes along(lowering);
  const auto halves = along.x.positions.chunk(2, lowering.operation().arguments[1].toInt());
  const auto gate = along.map(along.x.with_positions(halves[1]),
                              [&](const Expr& x) { return called(along.program, "sigmoid", x); });
  return {along.multiply(along.x.with_positions(halves[0]), gate)};
}

}  // namespace

Expr log_sum_exp_of_runs(Program& program, const Expr& x, int64_t size) {
  Index runs(x.width);
  for (int64_t i = 0; i < x.width; ++i) runs[i] = i / size;
  const auto count = x.width / size;
  const Expr peak(
      program.make(std::make_shared<Peak>(program.selection(runs, count)), {program.materialise(x)}, count));
  const auto terms = called(program, "exp", program.add(x, -1 * program.gather(peak, runs)));
  return program.add(peak, called(program, "log", program.scatter(terms, runs, count)));
}

void add_row_operations(RuleTable& table) {
  const auto at_least_operand = [](const Step&, const Ranges& x) { return Interval{x[0].low, infinite}; };
  const auto not_negative = always(Interval::not_negative());
  table.add("mean", {.form = Form::sum, .range = like_operand, .lower = lower_sum});
  table.add("sum", {.form = Form::sum, .lower = lower_sum, .on_matrices = sum_of_matrix});
  table.add("logsumexp",
            {.form = Form::mix, .range = at_least_operand, .tail = Tail::linear, .lower = lower_logsumexp});
  table.add("_softmax _safe_softmax",
            {.form = Form::mix, .range = always({Interval::tiny, 1}), .lower = lower_softmax});
  table.add(
      "_log_softmax",
      {.form = Form::mix, .range = always({-infinite, 0}), .tail = Tail::linear, .lower = lower_log_softmax});
  table.add("var", {.form = Form::mix, .range = not_negative, .lower = lower_variance});
  table.add("var_mean", {.form = Form::mix, .lower = lower_variance});
  const auto keeps_sign = [](const Step&, const Ranges& x) {
    return x[0].low > 0 ? Interval::positive() : x[0].low == 0 ? Interval::not_negative() : Interval();
  };
  table.add("prod", {.form = Form::mix, .range = keeps_sign, .lower = lower_prod});
  table.add("cumprod", {.form = Form::mix, .range = keeps_sign});
  table.add("glu", {.form = Form::mix, .lower = lower_glu});
  table.add("norm linalg_vector_norm",
            {.form = Form::mix,
             .range = [](const Step&, const Ranges& x) { return Interval{magnitude(x[0]).low, infinite}; },
             .safe =
                 [](const Step& call, const Ranges& x) {
                   return !x[0].holds_zero() &&
                          std::isfinite(call.number("ord").value_or(call.number("p").value_or(2)));
                 },
             .tail = Tail::linear,
             .lower = lower_norm});
}

}  // namespace harmonium::detail
